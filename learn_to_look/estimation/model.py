"""The protocols that the learner needs of a model, and the planner of that model's posterior."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

from learn_to_look.estimation.results import Coverage, Finding, Fixation, Gaze, Panorama, Quantity
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera

_Evidence = TypeVar("_Evidence")
# Locates a view, given its trail and the sigma of its posture.
Locator: TypeAlias = Callable[[View, Array, Array], Fixation]


@dataclass(frozen=True, eq=False)
class LocatedFrame(Generic[_Evidence]):
    """A frame whose tau* has been found, with the `evidence` that its model will learn from."""

    view: View
    fixation: Fixation
    at_rest: bool
    evidence: _Evidence


class Belief(Protocol):
    """A frozen posterior, which is all that aiming needs. Directions are in the base frame."""

    model: ClassVar[str]

    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def mean(self) -> Array: ...
    @property
    def covariance(self) -> Array: ...
    @property
    def calibrated(self) -> bool: ...
    @property
    def camera(self) -> Camera | None: ...
    @property
    def focal_px(self) -> float: ...
    @property
    def focal_sigma_share(self) -> float: ...
    @property
    def middle(self) -> Array: ...
    @property
    def orientation_problem(self) -> str:
        """The reason why it cannot place directions of the base frame, or "" if it can."""

    @property
    def camera_count(self) -> int: ...

    def of(self, camera: int) -> Belief:
        """Returns the same posterior, with the pixels and poses of the camera of that index."""

    def expect(self, trail: Array) -> Gaze:
        """Returns the gaze that the motor model alone predicts at the end of a trail."""

    def follow(self, gaze: Gaze, posture: Array) -> Gaze:
        """Returns the gaze that is expected after a move from `gaze` to `posture`."""

    def optical_pose(self, gaze: Gaze) -> Array:
        """Returns T_base_optical."""

    def direction(self, gaze: Gaze, pixel: Array) -> Array:
        """Returns the unit vector along a pixel's ray."""

    def pixel(self, gaze: Gaze, direction: Array) -> Array:
        """Returns the pixel that shows a direction. It is the inverse of `direction`."""

    def inverse_depth_at(
        self, gaze: Gaze, pixel: Array, stated: float = 0.0
    ) -> tuple[float, float]:
        """Returns the inverse depth along a pixel's ray, in 1/m, and its sigma.

        `stated` is an inverse depth that the caller gives for that pixel, or 0 for none.
        """

    def read_inverse_depth(self, reading: float) -> float:
        """Returns the inverse depth that a depth camera's reading stands for, or 0 if none."""

    def fields(self) -> dict[str, Any]:
        """Returns the arrays and numbers from which `belief_from` rebuilds it."""


class Model(Protocol[_Evidence]):
    """The posteriors over alpha and the mosaic, and the paper's steps 2 to 4 on them."""

    gazes: dict[int, Gaze]  # of each camera's last frame at rest

    @property
    def belief(self) -> Belief: ...
    @property
    def coverage(self) -> Coverage: ...
    @property
    def verified(self) -> bool: ...
    @property
    def alarmed(self) -> bool: ...
    @property
    def changes(self) -> int: ...
    @property
    def fault(self) -> str: ...
    @property
    def findings(self) -> Sequence[Finding]: ...
    @property
    def change_notice(self) -> str:
        """A sentence that describes a recent change, or "" if there is none."""

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None
    ) -> LocatedFrame[_Evidence]:
        """Finds tau*, and moves the gaze by it."""

    def adapt_to_changes(self, frame: LocatedFrame[_Evidence]) -> None:
        """Keeps count of frames that could not be explained, and acts if they persist."""

    def accepts(self, frame: LocatedFrame[_Evidence]) -> bool:
        """Returns whether a frame should be learned from."""

    def update_alpha(self, frame: LocatedFrame[_Evidence]) -> None:
        """Updates the posterior over the head's parameters with an accepted frame."""

    def update_mosaic(self, frame: LocatedFrame[_Evidence]) -> None:
        """Updates the posterior over the scene with an accepted frame."""

    def summary(self) -> list[Quantity]:
        """Returns what has been learned, in units that people read."""

    def predicted_view(self, gaze: Gaze) -> Array:
        """Returns the BGR picture that the camera is expected to take at a gaze."""

    def locator(self) -> Locator:
        """Returns a function that locates frames in a snapshot, while the model learns on."""

    def painter(self) -> Callable[[], Panorama]:
        """Returns a function that paints a snapshot of the mosaic, while the model learns on."""

    def state(self) -> dict[str, Any]:
        """Returns the arrays and numbers that a calibration file stores."""

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes over what `state` returned."""


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values as one section of a state, with the prefix before each name."""
    return {f"{prefix}_{name}": value for name, value in values.items()}


def section(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """Returns one section of a state, without its prefix. It is the inverse of `prefixed`."""
    start = f"{prefix}_"
    return {name.removeprefix(start): state[name] for name in state if name.startswith(start)}
