"""What a run knows of its classes: for calibration, familiarity, and adding more."""
