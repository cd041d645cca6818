"""Real nodes around a simulated robot, in an isolated ROS graph, for demo, tests and benchmark."""
