"""The learner: pictures and set-points in, aim out. It needs no ROS."""

from learn_to_look.learner.learner import Learner

__all__ = ["Learner"]
