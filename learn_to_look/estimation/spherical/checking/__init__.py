"""How well a calibration predicts pictures that it was not fitted to."""
