"""New classes by interpolating batch-norm layers (Data et al.)."""
