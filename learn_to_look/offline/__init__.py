"""Runs without ROS: replays of recordings and tables, and simulated runs."""
