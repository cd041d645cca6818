"""What can go wrong with a joint. Every message names the cause and, where it can, the fix."""

from enum import Enum, auto
from typing import NamedTuple


class FaultKind(Enum):
    COMMUNICATION = auto()
    ALERT = auto()
    STALL = auto()
    REFUSED = auto()


class Problem(NamedTuple):
    """A report that a joint did not, or may not, do as it was commanded."""

    joint: str
    kind: FaultKind
    message: str


class BusError(Exception):
    """The port or a servo cannot be used as it is."""

    kind = FaultKind.REFUSED


class PortError(BusError):
    """The serial port cannot be opened, or has gone."""

    kind = FaultKind.COMMUNICATION


class ReplyError(BusError):
    """A servo's reply was missing, garbled, or the answer to an earlier request."""

    kind = FaultKind.COMMUNICATION


class AlertError(BusError):
    """A servo has dropped its torque."""

    kind = FaultKind.ALERT
