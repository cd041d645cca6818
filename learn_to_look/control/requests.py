"""The requests that callers make of the head, and the reports and endings that they get back."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]  # yields while it waits, and returns its result

HOW_FAR = "no link will go further than"  # begins the feedback before an arm's first move

_CORRECTIONS = 3  # by default; each leaves little but the servos' own noise
_AIM, _MOSAIC = 0, 1  # the kinds of a Calibrate goal


class TargetKind(IntEnum):
    """The kinds of target, numbered as in the LookAt service."""

    PIXEL = 0
    MOSAIC_PIXEL = 1
    DIRECTION = 2
    POINT = 3


class Status(IntEnum):
    """The outcomes of a request, numbered as in the LookAt service."""

    REACHED = 1
    UNVERIFIED = 2
    MISSED = 3
    PLANNED = 4
    UNREACHABLE = 5
    NOT_CALIBRATED = 6
    INVALID = 7
    PREEMPTED = 8
    STOPPED = 9
    FAULT = 10


class Ending(Exception):
    """How a request ends: returned if it ran its course, and raised if it cannot."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


@dataclass(frozen=True)
class Look:
    """The fields of a LookAt request. The stamp is in nanoseconds.

    `stamp_s` is the same time on the planner's clock, and `received_s` when the request came.
    """

    kind: int
    coordinates: tuple[float, float, float]
    stamp: int = 0
    frame_id: str = ""
    max_speed_rad_s: float = 0.0
    tolerance_px: float = 0.0
    tolerance_rad: float = 0.0
    max_corrections: int = 0
    timeout_s: float = 0.0
    dry_run: bool = False
    stamp_s: float = 0.0
    received_s: float = 0.0

    @property
    def homogeneous(self) -> tuple[float, float, float, float]:
        """The coordinates of a point or a direction, in homogeneous form."""
        return (*self.coordinates, 1.0 if self.kind == TargetKind.POINT else 0.0)

    @property
    def corrections(self) -> int:
        """The number of corrective moves allowed. By default, a look needs a tolerance for any."""
        if self.max_corrections:
            return max(self.max_corrections, 0)
        return _CORRECTIONS if self.tolerance_px or self.tolerance_rad else 0

    def check(self) -> None:
        """Raises an `Ending` if a field is invalid."""
        if self.kind not in list(TargetKind):
            raise Ending(Status.INVALID, f"kind must be 0 to {max(TargetKind):d}, not {self.kind}")
        if not all(map(math.isfinite, self.coordinates)):
            raise Ending(Status.INVALID, f"x, y and z must be finite, not {self.coordinates}")
        depth_m = self.coordinates[2]
        if self.kind == TargetKind.PIXEL and depth_m < 0:
            raise Ending(Status.INVALID, f"a pixel's z is its depth in metres or 0, not {depth_m}")
        _check_amounts(self, "max_speed_rad_s", "tolerance_px", "tolerance_rad", "timeout_s")


@dataclass
class LookReport:
    """The figures of a LookAt response, filled in as they become known."""

    posture: tuple[float, ...] = ()
    predicted_error_px: float = math.nan
    predicted_error_rad: float = math.nan
    measured_error_px: float = math.nan
    measured_error_rad: float = math.nan
    moves: int = 0


@dataclass
class FollowReport:
    """The fields of Follow's feedback."""

    error_rad: float = math.nan
    reachable: bool = True
    behind_s: float = 0.0


@dataclass(frozen=True)
class Finding:
    """The fields of a Find goal."""

    class_id: str = ""
    track_id: str = ""
    timeout_s: float = 0.0
    max_speed_rad_s: float = 0.0

    def check(self) -> None:
        _check_amounts(self, "timeout_s", "max_speed_rad_s")


@dataclass
class FindReport:
    """The fields of Find's feedback, and of its result."""

    seen_share: float = 0.0
    behind_s: float = 0.0
    track_id: str = ""


@dataclass(frozen=True)
class Calibration:
    """The fields of a Calibrate goal."""

    kind: int = _AIM
    accuracy_rad: float = 0.0
    max_fixations: int = 0
    max_speed_rad_s: float = 0.0

    @property
    def fills_mosaic(self) -> bool:
        return self.kind == _MOSAIC

    def check(self) -> None:
        if self.kind not in (_AIM, _MOSAIC):
            raise Ending(Status.INVALID, f"kind must be 0 (aim) or 1 (mosaic), not {self.kind}")
        _check_amounts(self, "accuracy_rad", "max_speed_rad_s")


@dataclass
class CalibrationReport:
    """The fields of Calibrate's feedback."""

    fixations: int = 0
    progress: float = 0.0
    predicted_error_rad: float = math.nan
    message: str = ""


@dataclass(frozen=True)
class Checking:
    """The field of a Check goal that bears on its moves."""

    max_speed_rad_s: float = 0.0

    def check(self) -> None:
        _check_amounts(self, "max_speed_rad_s")


@dataclass
class CheckReport:
    """The fields of Check's feedback."""

    moves: int = 0
    progress: float = 0.0


def shortfall(status: int, report: LookReport, tolerance_rad: float, is_verified: bool) -> str:
    """Returns why a finished look cannot be trusted to be within a tolerance, or "" if it can.

    Its predicted error holds all that no picture shows. The rest must have been measured, or else
    be predicted by a calibration that pictures have confirmed.
    """
    if status not in (Status.REACHED, Status.UNVERIFIED):
        return "the target was not reached"
    if report.measured_error_rad > tolerance_rad:
        return f"it is {math.degrees(report.measured_error_rad):.2f} degrees off"
    if not report.predicted_error_rad <= tolerance_rad:  # also if it is NaN
        return (
            f"it may be {math.degrees(report.predicted_error_rad):.2f} degrees off, and the"
            f" tolerance is {math.degrees(tolerance_rad):.2f}"
        )
    if math.isnan(report.measured_error_rad) and not is_verified:
        return "no picture confirms the look or the calibration"
    return ""


def _check_amounts(request: object, *names: str) -> None:
    """Raises an `Ending` unless the named fields are finite and not negative."""
    for name in names:
        value = getattr(request, name)
        if not 0 <= value < math.inf:
            raise Ending(Status.INVALID, f"{name} must be finite and not negative, not {value}")
