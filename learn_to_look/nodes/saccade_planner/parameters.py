"""The saccade planner's ROS parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common.parameters import parameter
from learn_to_look.nodes.common.running import StartError
from learn_to_look.settings import MOST_CLEARANCE_M, POLICIES, Settings
from learn_to_look.timing.ramps import ACCELERATION_RAD_S2

_FULL_TURN_RAD = 2 * np.pi + 0.01  # with room for a value that was rounded up


@dataclass(frozen=True)
class Parameters:
    joints: tuple[str, ...] = parameter((), "The head's. Empty: the URDF's, else pan and tilt.")
    camera_frame: str = parameter("", "Optical frames in the URDF, with commas; empty: no URDF.")
    flange: str = parameter("", "The link that carries a camera which the URDF lacks.")
    controller: str = parameter(
        "trajectory",
        "What takes the head's commands: see [Controllers](controllers.md#kinds-of-controller).",
        choices=("trajectory", "forward", "action", "stretch", "interbotix"),
    )
    trajectory_action: str = parameter(
        "follow_joint_trajectory", "The action of the controllers `action` and `stretch`."
    )
    goal_period_s: float = parameter(
        0.0, "The least time between two goals of that action.", between=(0, 0.3)
    )
    joint_group: str = parameter("camera", "The head's group of joints, for `interbotix`.")
    feedback: bool = parameter(True, "The joints report on `joint_states`. If not, give limits.")
    lower_limits_rad: tuple[float, ...] = parameter(
        (), "One for each joint. Empty: the URDF's, else the calibration's, else `window_rad`."
    )
    upper_limits_rad: tuple[float, ...] = parameter((), "As `lower_limits_rad`.")
    window_rad: tuple[float, ...] = parameter(
        (0.6, 0.35),
        "The default limits: this far each way from the first starting pose.",
        between=(0.05, 3.2),
        lengths=(2,),
    )
    max_speed_rad_s: float = parameter(
        2.0, "The speed cap. A joint's lower limit in the URDF holds too.", between=(0.025, 20)
    )
    arm_speed_rad_s: float = parameter(
        0.3, "A further speed cap for an [arm](arms.md).", between=(0.025, 20)
    )
    clearance_m: float = parameter(
        Settings.clearance_m,
        "How far an arm's links may go from where you put it.",
        between=(0.005, MOST_CLEARANCE_M),
    )
    validity_service: str = parameter(
        "/check_state_validity", "MoveIt's. If it runs, it is asked about each move of an arm."
    )
    max_acceleration_rad_s2: float = parameter(
        ACCELERATION_RAD_S2, "How fast a joint may change its speed.", between=(0.5, 200)
    )
    arrival_tolerance_rad: float = parameter(
        0.035, "How near its set-point a joint must report.", between=(0.002, 0.5)
    )
    dead_zone_rad: float = parameter(
        0.01, "A streamed target this near the gaze causes no move.", between=(0, 1)
    )
    detections_topic: str = parameter(
        "", "[A detector's](following.md#a-standard-detector) Detection2DArray. Empty: none."
    )
    target_class: str = parameter("", "Of the detections to follow. It may change.", is_name=True)
    target_id: str = parameter("", "Likewise. With neither, none is followed.", is_name=True)
    spot_in_box: tuple[float, ...] = parameter(
        (0.5, 0.5),
        "Where in a box to look, as shares from its left and from its top.",
        between=(0, 1),
        lengths=(2,),
    )
    search_s: float = parameter(
        0.0, "How long to search for a streamed pixel that is lost; 0: never.", between=(0, 3600)
    )
    look_timeout_s: float = parameter(20.0, "For a look that names none.", between=(0.1, 3600))
    silence_s: float = parameter(
        2.0, "Motion ends when camera or estimator is silent this long.", between=(0.5, 60)
    )
    exploration: str = parameter(
        "", "How a calibration moves; empty: the model's own.", choices=("", *POLICIES)
    )
    max_fixations: int = parameter(400, "For a goal that names none.", between=(1, 100_000))
    calibrate_at_start: bool = parameter(False, "Calibrate once everything runs. This moves.")
    seed: int = parameter(0, "Of the exploration.", between=(0, 2**31 - 1))

    def limits(self) -> Array | None:
        """Returns the given limits, with the shape (servo, low or high), or None without any.

        Raises a StartError if these or any other parameters do not fit together.
        """
        if len(set(self.joints) - {""}) != len(self.joints):
            raise StartError(f"parameter 'joints' must be different names, not {self.joints}")
        if (self.target_class or self.target_id) and not self.detections_topic:
            raise StartError("parameters 'target_class' and 'target_id' need a detections_topic")
        for name in ("joints", "lower_limits_rad"):
            if len(getattr(self, name)) not in (0, 2) and not self.camera_frame:
                raise StartError(f"parameter '{name}' must have 2 values, or set camera_frame")
        both = "parameters 'lower_limits_rad' and 'upper_limits_rad'"
        if len(self.lower_limits_rad) != len(self.upper_limits_rad):
            raise StartError(f"{both} must be given together")
        if not self.lower_limits_rad:
            if not (self.feedback or self.camera_frame):
                raise StartError(f"{both} are required for servos without feedback")
            return None
        limits = np.column_stack([self.lower_limits_rad, self.upper_limits_rad])
        if (limits[:, 0] >= limits[:, 1]).any():
            raise StartError(f"{both}: each lower limit must be below its upper one")
        if np.abs(limits).max() > _FULL_TURN_RAD:
            raise StartError(f"{both} are in radians, and must be within a full turn each way")
        return limits
