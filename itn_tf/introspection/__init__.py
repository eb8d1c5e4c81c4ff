"""Introspective Transformation Networks (Zhao et al.)."""
