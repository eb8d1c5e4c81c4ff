"""The jobs of `bank`, `adapt` and `episodes`."""
