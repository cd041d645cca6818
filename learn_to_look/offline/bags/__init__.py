"""Learning from a bag: its contents, the choice of topics and joints, and of frames."""
