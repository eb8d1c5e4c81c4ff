"""Painting styles: conditional instance normalisation, and new styles by ComIN and PCIN."""
