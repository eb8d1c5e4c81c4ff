"""Output folders, the training loop, checkpoints, progress and reports."""
