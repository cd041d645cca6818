"""What the learner asks of a model, and the planner of its posterior. There are two of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

from learn_to_look.estimation.results import Coverage, Finding, Fixation, Gaze, Panorama, Quantity
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera

Evidence = TypeVar("Evidence")
Locator: TypeAlias = Callable[[View, Array, Array], Fixation]  # of a trail and its posture's sigma


@dataclass(frozen=True, eq=False)
class LocatedFrame(Generic[Evidence]):
    """A frame whose tau* has been found, with the `evidence` that its model will learn from."""

    view: View
    fixation: Fixation
    at_rest: bool
    evidence: Evidence


class Belief(Protocol):
    """A posterior, frozen: all that aiming needs. Directions are in the base frame."""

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
    def disorientation(self) -> str:
        """Why it cannot tell where a direction of the base frame lies, if it cannot."""

    @property
    def camera_count(self) -> int: ...

    def of(self, camera: int) -> Belief:
        """The same posterior, with pixels and poses of another camera than the first."""

    def expect(self, trail: Array) -> Gaze:
        """The gaze by the motor model alone."""

    def follow(self, gaze: Gaze, posture: Array) -> Gaze:
        """The gaze expected after a move."""

    def optical_pose(self, gaze: Gaze) -> Array:
        """T_base_optical."""

    def direction(self, gaze: Gaze, pixel: Array) -> Array:
        """The unit vector along a pixel's ray."""

    def pixel(self, gaze: Gaze, direction: Array) -> Array:
        """The inverse of `direction`."""

    def inverse_depth_at(
        self, gaze: Gaze, pixel: Array, stated: float = 0.0
    ) -> tuple[float, float]:
        """Of what a pixel shows, per metre along its ray, and one sigma. It may be `told`."""

    def read_inverse_depth(self, reading: float) -> float:
        """The inverse depth that a depth camera's reading of it stands for, or 0 if none."""

    def fields(self) -> dict[str, Any]:
        """Arrays and numbers, from which `belief_from` makes it again."""


class Model(Protocol[Evidence]):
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
    def news(self) -> str:
        """A sentence for a while after a change."""

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None
    ) -> LocatedFrame[Evidence]:
        """Finds tau*, and moves the gaze by it."""

    def adapt_to_changes(self, frame: LocatedFrame[Evidence]) -> None:
        """Takes note of a frame that could not be explained, and acts if that has lasted."""

    def accepts(self, frame: LocatedFrame[Evidence]) -> bool: ...
    def update_alpha(self, frame: LocatedFrame[Evidence]) -> None: ...
    def update_mosaic(self, frame: LocatedFrame[Evidence]) -> None: ...

    def summary(self) -> list[Quantity]: ...
    def predicted_view(self, gaze: Gaze) -> Array: ...
    def locator(self) -> Locator: ...
    def painter(self) -> Callable[[], Panorama]: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: Mapping[str, Any]) -> None: ...


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Values as one section of a state."""
    return {f"{prefix}_{name}": value for name, value in values.items()}


def section(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `prefixed`."""
    start = f"{prefix}_"
    return {name.removeprefix(start): state[name] for name in state if name.startswith(start)}
