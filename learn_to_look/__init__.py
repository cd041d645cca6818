"""A robot head that learns to aim its cameras from its own pictures."""

from learn_to_look.estimation.results import Fixation, Quality
from learn_to_look.geometry.cameras import Camera
from learn_to_look.learner import Learner
from learn_to_look.planning.pursuit import Pursuit
from learn_to_look.planning.targets import Aim
from learn_to_look.settings import Settings, TableOne
from learn_to_look.storage.calibration import CalibrationError

__all__ = [
    "Aim",
    "CalibrationError",
    "Camera",
    "Fixation",
    "Learner",
    "Pursuit",
    "Quality",
    "Settings",
    "TableOne",
]
