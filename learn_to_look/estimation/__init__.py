"""Inference: from pictures and set-points to the gaze, the mosaic and the posterior over alpha."""
