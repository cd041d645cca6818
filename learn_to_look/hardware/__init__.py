"""Dynamixel servos without ROS: the bus, the safety rules, and an emulator to try them on."""
