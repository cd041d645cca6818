"""What has been seen from where the robot stands: keyframes, their links, and the mosaic."""
