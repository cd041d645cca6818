"""The robots that are simulated in MuJoCo: Hello Robot's Stretch, and a made-up arm at a table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from learn_to_look.simulator.physics import scenery
from learn_to_look.simulator.spec import HEADS, HeadSpec

_PACKAGE = "hello-robot-stretch-urdf"  # the maker's own, under the Clear BSD licence
_STRETCH_URDF = "stretch_urdf/SE3/stretch_description_SE3_eoa_wrist_dw3_tool_nil.urdf"


@dataclass(frozen=True)
class Servo:
    """The position-controlled actuator that drives each of a robot's joints."""

    stiffness: float  # N m / rad
    damping: float  # N m s / rad
    inertia: float  # kg m^2
    friction: float  # N m
    torque: float  # N m
    ticks: int  # in a turn
    backlash_rad: float
    zero_rad: float  # one sigma by which its zero is off


@dataclass(frozen=True)
class Build:
    """A robot to simulate: its URDF, servos, camera and surroundings."""

    urdf: Path
    joints: tuple[str, ...]  # those that are driven; the others are fixed
    start_rad: tuple[float, ...]
    servo: Servo
    base_frame: str  # the link that carries the first joint
    camera_frame: str
    camera: HeadSpec  # only its lens and sensor are used
    furnish: Callable[[Any], None]  # adds the scenery to an MjSpec
    shown_links: tuple[str, ...]  # others would hide the lens, or slow the rendering
    flange: str = ""  # if given, the link that carries a camera which the URDF lacks


_XL430 = Servo(
    stiffness=9.0,
    damping=0.4,
    inertia=0.008,
    friction=0.02,
    torque=1.4,
    ticks=4096,
    backlash_rad=np.radians(0.3),
    zero_rad=np.radians(1),
)
_INDUSTRIAL_SERVO = Servo(
    stiffness=1e5,
    damping=1000,
    inertia=3,
    friction=0.5,
    torque=150,
    ticks=2**19,
    backlash_rad=0,
    zero_rad=np.radians(0.02),
)

STRETCH = Build(
    urdf=Path(str(distribution(_PACKAGE).locate_file(_STRETCH_URDF))),
    joints=("joint_head_pan", "joint_head_tilt"),
    start_rad=(0.0, -0.3),
    servo=_XL430,
    base_frame="link_head",
    camera_frame="camera_color_optical_frame",
    camera=replace(HEADS["smart"], size=(424, 240), hfov_deg=69.0),  # its low resolution
    furnish=scenery.furnish,
    shown_links=("base_link", "link_mast", "link_lift"),
)
ARM = Build(
    urdf=Path(__file__).with_name("arm.urdf"),
    joints=("waist", "shoulder", "elbow", "forearm_roll", "wrist_pitch", "wrist_roll"),
    start_rad=(0.0, 0.1, 1.6, 0.0, 1.1, 0.0),
    servo=_INDUSTRIAL_SERVO,
    base_frame="base_link",
    camera_frame="camera_optical_frame",
    camera=replace(HEADS["smart"], size=(640, 480), hfov_deg=69.0),
    furnish=scenery.lay_table,
    shown_links=("base_link", "left_fingertip", "right_fingertip"),
    flange="tool0",
)
BUILDS = {"stretch": STRETCH, "arm": ARM}
