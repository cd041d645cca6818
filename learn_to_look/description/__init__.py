"""A head as the robot's URDF describes it, and the same URDF with corrected origins."""

from learn_to_look.description.head import HeadDescription

__all__ = ["HeadDescription"]
