"""The job of `evaluate`, and the measures that other jobs report."""
