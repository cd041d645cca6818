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
from learn_to_look.planning.limits import checked_limits, finite_limits
from learn_to_look.planning.planner import Planner
from learn_to_look.planning.targets import Target
from learn_to_look.settings import Settings

_MODELS = ("spherical", "planar")

_PLACEHOLDER_SIZE = (640, 480)  # for the belief, until the first frame
_MAX_SAG_SAMPLES = 100  # enough for the joints' backlash and noise to average out
_FLICKER_FRAMES = 12  # over which bands of flicker are counted

L = TypeVar("L", bound="Core")


class Core:
    """The state that the parts of a `Learner` share.

    Attributes:
        model, settings, description: As given to the constructor.
        size: The first camera's frame size as (width, height), or None before the first frame.
        fixations: How many of the first camera's frames have been learned from.
        assumed: The lenses given to `assume`, by camera index.
    """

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
        """Creates a learner that has seen nothing yet. Set-points are in the servos' own unit.

        Args:
            model: "spherical", or "planar" for the paper's model.
            limits: (low, high) for each servo. They only bound the moves. (-inf, inf) is a joint
                with no end stop, in radians.
            seed: The seed of the random choices in exploring.
            settings: Replaces the default `Settings`.
            mask: Zero where the picture shows something fixed, such as a clock or an arm.
            features: The planar model's phi(a).
            description: The head, as read from a URDF. Without one, there are two servos.

        Raises ValueError for an invalid argument, or one that the model cannot use.
        """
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
        self.size: tuple[int, int] | None = None
        self.fixations = 0
        self._views: dict[int, View] = {}  # each camera's last view at rest
        self.assumed: dict[int, Camera] = {}
        self._sags: deque[Array] = deque(maxlen=_MAX_SAG_SAMPLES)
        self._had_flicker: deque[bool] = deque(maxlen=_FLICKER_FRAMES)
        self._target: Target | None = None
        self._target_moves = 0  # how many moves to that target have been observed
        self._links = Links(description) if description and is_arm(description) else None
        self._clearance: Clearance | None = None  # of an arm, from its first frame on
        self._learns_as_arm = bool(description and learns_as_arm(description))
        camera_count = len(description.cameras) if description else 1
        self._create_model([_PLACEHOLDER_SIZE] * camera_count, self._limits)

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
        """Returns a learner for a head or an arm in a URDF. Set-points are in radians.

        Args:
            text: The URDF itself, not its path.
            joints: The servos' joints, in a posture's order. None takes all that carry the cameras.
            cameras: The optical frame of each camera.
            limits: (low, high) for each joint. The default is the URDF's.
            seed, settings: As for the constructor.
            base_link: The frame of points and directions. The default is the URDF's root link.
            flange: The link to which cameras that the URDF lacks are added.

        Raises ValueError if the URDF does not describe such a head.
        """
        if flange:
            text = with_cameras(text, flange, [cameras] if isinstance(cameras, str) else cameras)
        head = HeadDescription.from_urdf(text, cameras, joints, base_link, limits)
        return cls(limits=head.limits, seed=seed, settings=settings, description=head)

    def assume(self, camera: Camera, index: int = 0) -> None:
        """Takes the lens that the driver of camera `index` states as a prior.

        `disagreement` reports later if the pictures contradict it. A lens that is all zeros, or is
        for frames of another size, is ignored. Raises ValueError if there is no such camera.
        """
        if not 0 <= index < self.belief.camera_count:
            raise ValueError(f"this head has no camera number {index}")
        if camera.is_stated:
            self.assumed[index] = camera
            self._apply_assumed()

    @property
    def limits(self) -> tuple[tuple[float, float], ...]:
        """The (low, high) set-points of each servo. Setting invalid ones raises ValueError."""
        return tuple((low, high) for low, high in self._limits.tolist())

    @limits.setter
    def limits(self, limits: ArrayLike) -> None:
        self._limits = checked_limits(limits, self._servos)

    @property
    def mask(self) -> Array | None:
        """A picture that is zero where the first camera's frames are ignored, or None.

        Setting one that is not grey, or is zero everywhere, raises ValueError.
        """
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
        """The estimated parameters with their covariance. Later learning does not change it."""
        return self._model.belief

    @property
    def coverage(self) -> Coverage:
        """The views so far, with counts of the frames that were and were not learned from."""
        return self._model.coverage

    @property
    def gaze(self) -> Gaze | None:
        """The first camera's gaze in its last frame at rest, or None before there is one."""
        return self._model.gazes.get(0)

    @property
    def calibrated(self) -> bool:
        """Whether enough is learned to aim. `progress` says whether more pictures would help."""
        return self.belief.calibrated

    def rescale_for(self, view: View) -> None:
        """Rescales the calibration if the view comes from a known camera at another resolution.

        The last views and the last target are then forgotten. Nothing happens if the aspect ratio
        differs, or for an arm or the planar model. `observe` calls this itself.
        """
        if not (self.size and isinstance(self._model, SphericalModel)):
            return
        belief = self.belief
        is_size_known = self.calibrated or belief.camera_count == 1 or view.camera in self._views
        if not is_size_known or view.camera >= belief.camera_count:
            return
        if is_resized(view.size, belief.of(view.camera).size):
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
            View.of(picture, camera, self.is_arm)
            for camera, picture in enumerate(frames)
            if picture is not None or count == 1  # a lone None is refused as a bad frame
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
        self._had_flicker.append(located.view.flicker is not None)
        if self._links:
            posture = located.fixation.gaze.posture
            if self._clearance is None:
                self._clearance = Clearance(self._links, posture, self.settings.clearance_m)
            self._clearance = self._clearance.found_at(posture)

    def _adopt_size(self, view: View) -> None:
        """Starts the model anew if a camera's first frame has another size than was assumed.

        Until it has sent a frame, a camera is taken to have the size of the others.
        """
        belief = self.belief
        sizes = [belief.of(camera).size for camera in range(belief.camera_count)]
        if not 0 <= view.camera < len(sizes):
            raise ValueError(f"this head has {len(sizes)} cameras, and no number {view.camera}")
        is_first = view.camera not in self._views and not self.calibrated and len(sizes) > 1
        if self.size is None:
            sizes = [view.size] * len(sizes)
        elif is_first and view.size != sizes[view.camera]:
            sizes[view.camera] = view.size
        else:
            return
        self.size = sizes[0]
        self._create_model(sizes, self._limits)
        self._apply_assumed()

    def _apply_assumed(self) -> None:
        """Passes the stated lenses that match their cameras' frame sizes to the model."""
        if not self.size:
            return
        for index, camera in self.assumed.items():
            matches = tuple(camera.size) == self.belief.of(index).size
            if matches and isinstance(self._model, SphericalModel | ArmModel):
                self._model.assume(camera.lens, index)

    def _create_model(self, sizes: Sequence[tuple[int, int]], limits: Array) -> None:
        """Creates a blank model. The limits scale its priors, as set-points have no known unit."""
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
            self._model = ArmModel(settings, np.array(sizes), finite_limits(limits), head)
        else:
            self._model = SphericalModel(
                settings, np.array(sizes), finite_limits(limits), endless, head
            )

    @property
    def _planner(self) -> Planner[Belief]:
        """A planner for the current belief.

        An arm's looks keep to its clearance, unless the user has given limits.
        """
        is_bounded = self._links and self._links.has_urdfs_limits(self._limits)
        return planner_for(self.belief, self._limits, self._clearance if is_bounded else None)

    def _check_started(self) -> None:
        if self._links and not self._clearance:
            raise ValueError("an arm starts where you put it: observe a frame from there first")

    def _trail_to(self, posture: ArrayLike) -> Array:
        """Returns the trail of the last gaze, continued to a posture."""
        set_points = checked(posture, (self._servos,), "a posture")
        return extend_trail(self.gaze.trail if self.gaze else None, set_points)

    def _last_gaze(self) -> Gaze:
        if self.gaze is None:
            raise ValueError("no frame has been observed yet")
        return self.gaze
