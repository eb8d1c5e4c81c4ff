"""Backbones, and the classifier that every command stores and exports."""
