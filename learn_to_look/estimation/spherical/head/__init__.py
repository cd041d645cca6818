"""The calibration, which lasts: its prior, and the fit that gives its posterior."""
