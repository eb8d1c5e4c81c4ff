"""How well a classifier holds up under warps."""
