"""The ROS 2 nodes. Only this package and `testing` import ROS."""
