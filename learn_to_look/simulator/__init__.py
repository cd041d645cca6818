"""A simulated robot head in a photographed room, with the ground truth to judge a learner by.

Start with `Head`: `Head(HEADS["hobby"]).look((0.2, -0.1))` moves it and returns a frame.
`HeadSpec` describes a head and `Room` its surroundings. `TimedHead` adds servo dynamics and camera
latency. `SlidingPicture` is the flat world of the paper's model.
"""

from learn_to_look.simulator.chain import BASE_LINK, CAMERA_FRAME
from learn_to_look.simulator.head import Head
from learn_to_look.simulator.marker import Marker
from learn_to_look.simulator.room import FURNITURE, HOTEL_ROOM, Box, Panel, Room
from learn_to_look.simulator.sliding import SlidingPicture
from learn_to_look.simulator.spec import HEADS, CameraSpec, HeadSpec, JointSpec
from learn_to_look.simulator.timed import Exposure, TimedHead, Timing

__all__ = [
    "BASE_LINK",
    "CAMERA_FRAME",
    "FURNITURE",
    "HEADS",
    "HOTEL_ROOM",
    "Box",
    "CameraSpec",
    "Exposure",
    "Head",
    "HeadSpec",
    "JointSpec",
    "Marker",
    "Panel",
    "Room",
    "SlidingPicture",
    "TimedHead",
    "Timing",
]
