"""The jobs of `train` and `tune`."""
