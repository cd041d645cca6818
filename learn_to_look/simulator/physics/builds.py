"""The robots that MuJoCo can play: Hello Robot's Stretch, and a made-up arm over a table."""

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
    """The `base_frame` carries the first joint. A `flange` carries a camera that the URDF lacks."""

    urdf: Path
    joints: tuple[str, ...]
    start_rad: tuple[float, ...]
    servo: Servo
    base_frame: str
    camera_frame: str
    camera: HeadSpec
    furnish: Callable[[Any], None]
    shown_links: tuple[str, ...]  # others would hide the lens, or slow it
    flange: str = ""


STRETCH = Build(
    urdf=Path(str(distribution(_PACKAGE).locate_file(_STRETCH_URDF))),
    joints=("joint_head_pan", "joint_head_tilt"),
    start_rad=(0.0, -0.3),
    servo=Servo(9.0, 0.4, 0.008, 0.02, 1.4, 4096, np.radians(0.3), np.radians(1)),  # as an XL430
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
    servo=Servo(1e5, 1000, 3, 0.5, 150, 2**19, 0, np.radians(0.02)),  # as an industrial arm's
    base_frame="base_link",
    camera_frame="camera_optical_frame",
    camera=replace(HEADS["smart"], size=(640, 480), hfov_deg=69.0),
    furnish=scenery.lay_table,
    shown_links=("base_link", "left_fingertip", "right_fingertip"),
    flange="tool0",
)
BUILDS = {"stretch": STRETCH, "arm": ARM}
