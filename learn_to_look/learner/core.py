"""What a learner holds, and how it starts: its settings, its limits and its model."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import learns_as_arm, with_cameras
from learn_to_look.description.links import Links, is_arm
from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.estimation.model import Belief, LocatedFrame, Model
from learn_to_look.estimation.planar.belief import Features, linear_features
from learn_to_look.estimation.planar.model import PlanarModel
from learn_to_look.estimation.results import Coverage, Gaze
from learn_to_look.estimation.spherical.arm.model import ArmModel
from learn_to_look.estimation.spherical.model import SphericalModel
from learn_to_look.estimation.view import View, is_resized
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.learner.inputs import checked
from learn_to_look.planning import planner_for
from learn_to_look.planning.clearance import Clearance
from learn_to_look.planning.limits import checked_limits, one_turn
from learn_to_look.planning.planner import Planner
from learn_to_look.planning.targets import Target
from learn_to_look.settings import Settings

_MODELS = ("spherical", "planar")

_PLACEHOLDER_SIZE = (640, 480)  # for the belief, until the first frame
_MOST_SAGS = 100  # rests, over which the joints' backlash and noise average out
_FLICKER_FRAMES = 12  # over which bands of flicker are counted

L = TypeVar("L", bound="Core")


class Core:
    """The state that the parts of a `Learner` share."""

    def __init__(
        self,
        model: str = "spherical",
        limits: ArrayLike = ((0, 1), (0, 1)),
        seed: int = 0,
        settings: Settings | None = None,
        mask: Array | None = None,
        features: Features | None = None,
        description: HeadDescription | None = None,
    ) -> None:
        self.model = model
        self.settings = settings or Settings()
        if model not in _MODELS:
            raise ValueError(f"model must be one of {_MODELS}, not {model!r}")
        if model == "planar" and self.settings.exploration == "information":
            raise ValueError("the planar model explores by Brownian motion only")
        if model != "planar" and features:
            raise ValueError("features belong to the planar model")
        if model == "planar" and description:
            raise ValueError("the planar model cannot use a URDF")
        self.description = description
        self._servos = len(description.joints) if description else 2
        self._limits = checked_limits(limits, self._servos)
        self.mask = mask
        self._features = features
        self._rng = np.random.default_rng(seed)
        self.size: tuple[int, int] | None = None  # of the frames: width, height
        self.fixations = 0  # learned from
        self._views: dict[int, View] = {}  # each camera's last at rest
        self.assumed: dict[int, Camera] = {}  # the lenses that the drivers state, by camera
        self._sags: deque[Array] = deque(maxlen=_MOST_SAGS)
        self._banded: deque[bool] = deque(maxlen=_FLICKER_FRAMES)
        self._target: Target | None = None
        self._moves = 0  # made for that target and observed
        self._links = Links(description) if description and is_arm(description) else None
        self._clearance: Clearance | None = None  # of an arm, from its first frame on
        self._learns_as_arm = bool(description and learns_as_arm(description))
        camera_count = len(description.cameras) if description else 1
        self._begin([_PLACEHOLDER_SIZE] * camera_count, self._limits)

    @classmethod
    def from_urdf(
        cls: type[L],
        text: str,
        joints: Sequence[str] | None,
        cameras: Sequence[str] | str,
        limits: ArrayLike | None = None,
        seed: int = 0,
        base_link: str | None = None,
        settings: Settings | None = None,
        flange: str = "",
    ) -> L:
        """For the head that these joints and optical frames name. Set-points are radians.

        The limits default to the URDF's, and the base frame to its root link. Cameras that the
        URDF lacks are added to the link that `flange` names.
        """
        if flange:
            text = with_cameras(text, flange, [cameras] if isinstance(cameras, str) else cameras)
        head = HeadDescription.from_urdf(text, cameras, joints, base_link, limits)
        return cls(limits=head.limits, seed=seed, settings=settings, description=head)

    def assume(self, camera: Camera, index: int = 0) -> None:
        """A lens that the camera's driver states: a prior, which `disagreement` checks later.

        One that is all zeros, or for frames of another size, is of no use and is left aside.
        """
        if camera.is_stated:
            self.assumed[index] = camera
            self._apply_assumed()

    @property
    def limits(self) -> tuple[tuple[float, float], ...]:
        return tuple((low, high) for low, high in self._limits.tolist())

    @limits.setter
    def limits(self, limits: ArrayLike) -> None:
        self._limits = checked_limits(limits, self._servos)

    @property
    def mask(self) -> Array | None:
        return self._mask

    @mask.setter
    def mask(self, mask: Array | None) -> None:
        if mask is not None and (np.ndim(mask) != 2 or not np.any(mask)):
            raise ValueError("a mask must be a grey picture that is not zero everywhere")
        self._mask = None if mask is None else (np.asarray(mask) != 0).astype(np.uint8)

    @property
    def is_arm(self) -> bool:
        """Whether its one camera travels on an arm, so that it learns from features in 3D."""
        return self._learns_as_arm

    @property
    def belief(self) -> Belief:
        return self._model.belief

    @property
    def coverage(self) -> Coverage:
        return self._model.coverage

    @property
    def gaze(self) -> Gaze | None:
        """That of the last frame taken at rest."""
        return self._model.gazes.get(0)

    @property
    def calibrated(self) -> bool:
        """Whether there is reason to trust the aim."""
        return self.belief.calibrated

    def rescale_for(self, view: View) -> None:
        """If the view is the known one at another resolution, the calibration is rescaled to it."""
        belief = self.belief
        is_known = self.size and (
            self.calibrated or belief.camera_count == 1 or view.camera in self._views
        )
        if not (is_known and isinstance(self._model, SphericalModel)):
            return
        if view.camera < belief.camera_count and is_resized(view.size, belief.of(view.camera).size):
            self._model.resize(view)
            self.size = self.belief.size
            self._views = {}
            self._target = None

    def _views_of(self, frame: Array | Sequence[Array | None], depth_m: Array | None) -> list[View]:
        """Returns a view of each frame that `observe` was given, in the cameras' order."""
        count = self.belief.camera_count
        is_list = self.description is not None and isinstance(frame, list | tuple)
        frames: list[Any] = list(frame) if is_list else [frame]
        views = [
            View.of(each, camera, self.is_arm)
            for camera, each in enumerate(frames)
            if each is not None or count == 1
        ]
        if len(frames) != count or not views:
            raise ValueError(f"give a list with a frame of each of the {count} cameras")
        first = views[0]
        if depth_m is not None and first.camera == 0:
            first.depth_m = shrink_depth(depth_m, first.size, first.picture.shape)
        return views

    def _remember_rest(self, located: LocatedFrame[Any]) -> None:
        """Keeps the view to aim from. An arm's first rest becomes the middle of its clearance."""
        self._views[located.view.camera] = located.view
        self._banded.append(located.view.flicker is not None)
        if self._links:
            posture = located.fixation.gaze.posture
            if self._clearance is None:
                self._clearance = Clearance(self._links, posture, self.settings.clearance_m)
            self._clearance = self._clearance.found_at(posture)

    def _fit_size(self, view: View) -> None:
        """Until it has sent a frame, a camera is taken to have the size of the others."""
        belief = self.belief
        sizes = [belief.of(camera).size for camera in range(belief.camera_count)]
        if not 0 <= view.camera < len(sizes):
            raise ValueError(f"this head has {len(sizes)} cameras, and no number {view.camera}")
        is_first = view.camera not in self._views and not self.calibrated and len(sizes) > 1
        if self.size is None or (is_first and view.size != sizes[view.camera]):
            sizes = sizes if self.size else [view.size] * len(sizes)
            sizes[view.camera] = view.size
            self.size = sizes[0]
            self._begin(sizes, self._limits)
            self._apply_assumed()

    def _apply_assumed(self) -> None:
        for index, camera in self.assumed.items():
            fits = self.size and tuple(camera.size) == self.belief.of(index).size
            if fits and isinstance(self._model, SphericalModel | ArmModel):
                self._model.assume(camera.lens, index)

    def _begin(self, sizes: Sequence[tuple[int, int]], limits: Array) -> None:
        """The first limits give the priors their scale, since the set-points' unit is unknown."""
        self._first_limits = limits
        endless = np.isinf(limits[:, 0])
        if endless.any() and self.model == "planar":
            raise ValueError("the planar model needs finite limits")
        self._model: Model[Any]
        settings = self.settings
        head = self.description
        if self.model == "planar":
            features = self._features or linear_features
            self._model = PlanarModel(settings.table_one, features, sizes[0], limits)
        elif head and self.is_arm:
            self._model = ArmModel(settings, np.array(sizes), one_turn(limits), head)
        else:
            self._model = SphericalModel(settings, np.array(sizes), one_turn(limits), endless, head)

    @property
    def _planner(self) -> Planner[Belief]:
        """An arm's looks keep to its clearance, unless its user has given limits."""
        is_bounded = self._links and self._links.has_urdfs_limits(self._limits)
        return planner_for(self.belief, self._limits, self._clearance if is_bounded else None)

    def _check_started(self) -> None:
        if self._links and not self._clearance:
            raise ValueError("an arm starts where you put it: observe a frame from there first")

    def _trail_to(self, posture: ArrayLike) -> Array:
        set_points = checked(posture, (self._servos,), "a posture")
        return extend_trail(self.gaze.trail if self.gaze else None, set_points)

    def _last_gaze(self) -> Gaze:
        if self.gaze is None:
            raise ValueError("no frame has been observed yet")
        return self.gaze
