"""Differentiable image warps."""
