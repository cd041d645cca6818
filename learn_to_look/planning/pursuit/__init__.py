"""Smooth pursuit: following a target that moves, ahead of the camera's and the servos' delays."""

from learn_to_look.planning.pursuit.pursuit import Pursuit

__all__ = ["Pursuit"]
