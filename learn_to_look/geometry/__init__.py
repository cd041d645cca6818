"""Rotations, the lens, the motors and the sphere: exact functions with their Jacobians."""
