"""A robot head that learns to aim its cameras from its own pictures."""

from learn_to_look.estimation.results import (
    Check,
    Fixation,
    Gaze,
    Panorama,
    Quality,
    Quantity,
    Regard,
    Transform,
)
from learn_to_look.estimation.spherical.arm.hand_eye import HandEye
from learn_to_look.estimation.view import View
from learn_to_look.geometry.cameras import Camera
from learn_to_look.learner import Learner
from learn_to_look.planning.planner import Progress
from learn_to_look.planning.pursuit import Pursuit
from learn_to_look.planning.targets import Aim
from learn_to_look.settings import Settings, TableOne
from learn_to_look.storage.calibration import CalibrationError

__all__ = [
    "Aim",
    "CalibrationError",
    "Camera",
    "Check",
    "Fixation",
    "Gaze",
    "HandEye",
    "Learner",
    "Panorama",
    "Progress",
    "Pursuit",
    "Quality",
    "Quantity",
    "Regard",
    "Settings",
    "TableOne",
    "Transform",
    "View",
]
