"""A simulated pan-tilt camera in a photographed room. It knows the truth; no learner sees that."""

from learn_to_look.simulator.head import Head
from learn_to_look.simulator.room import HOTEL_ROOM, Panel, Room
from learn_to_look.simulator.sliding import SlidingPicture
from learn_to_look.simulator.spec import HEADS, HeadSpec
from learn_to_look.simulator.timed import Exposure, TimedHead, Timing

__all__ = [
    "HEADS",
    "HOTEL_ROOM",
    "Exposure",
    "Head",
    "HeadSpec",
    "Panel",
    "Room",
    "SlidingPicture",
    "TimedHead",
    "Timing",
]
