"""Any source of pictures, as labelled uint8 arrays."""
