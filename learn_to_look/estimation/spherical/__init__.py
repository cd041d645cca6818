"""The model for real heads: the camera turns, and the world lies on a sphere around it."""
