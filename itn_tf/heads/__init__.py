"""From embeddings to calibrated probabilities and familiarity."""
