"""Real nodes around a simulated robot, in a graph of their own: for demo, tests and benchmark."""
