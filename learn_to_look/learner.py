"""The learner: pictures and set-points in, aim out. It needs no ROS."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import learns_as_arm, with_cameras
from learn_to_look.description.links import Links, is_arm
from learn_to_look.estimation.comparison import disagreement
from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.estimation.model import Belief, LocatedFrame, Model, prefixed, section
from learn_to_look.estimation.planar.belief import Features, linear_features
from learn_to_look.estimation.planar.model import PlanarModel
from learn_to_look.estimation.rectification import with_rectification
from learn_to_look.estimation.results import (
    Check,
    Coverage,
    Fixation,
    Gaze,
    Panorama,
    Quantity,
    Regard,
)
from learn_to_look.estimation.spherical.arm.hand_eye import HandEye
from learn_to_look.estimation.spherical.arm.model import ArmModel
from learn_to_look.estimation.spherical.arm.stay import ArmStay
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.checking.claims import Claim
from learn_to_look.estimation.spherical.checking.left_out import left_out
from learn_to_look.estimation.spherical.corrections import Corrections
from learn_to_look.estimation.spherical.model import SphericalModel
from learn_to_look.estimation.spherical.own_axes import urdf_of
from learn_to_look.estimation.view import View, is_resized
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.planning import planner_for
from learn_to_look.planning.clearance import Clearance
from learn_to_look.planning.limits import checked_limits, one_turn
from learn_to_look.planning.planner import Planner, Progress
from learn_to_look.planning.targets import Aim, Target
from learn_to_look.settings import Settings, TableOne
from learn_to_look.storage import calibration

MODELS = ("spherical", "planar")

_PLACEHOLDER_SIZE = (640, 480)  # for the belief, until the first frame
_FOUND_PX = 2.0  # of the picture: a target that is placed less well has not been found
_MOST_SAGS = 100  # rests, over which the joints' play and noise average out
_BANDED_FRAMES, _BANDED_SHARE = 12, 0.34  # blinds band one frame, and lamps most of the last few
_FLICKER = "the light flickers, and its bands are taken out of the pictures"
_UNSTARTED = "an arm starts where you put it: observe a frame from there first"
_MISALIGNED = "the depth disagrees with the pictures, and is not used: align it to the frames"
_URDF = ("text", "cameras", "joints", "base_link")  # what a description is made from


class Learner:
    """Learns how servos move a camera's gaze. Synchronous and, for a seed, deterministic.

    Set-points are in the servos' own unit. `limits` holds (low, high) for each servo, and only
    bounds the moves; (-inf, inf) is a joint with no end stop, in radians.
    Zeros in `mask` mark what is fixed in the picture, such as a clock or an arm.
    `features` is the planar model's phi(a). Without a `description`, there are two servos.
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
        self.model, self.settings = model, settings or Settings()
        if model not in MODELS:
            raise ValueError(f"model must be one of {MODELS}, not {model!r}")
        if model == "planar" and self.settings.exploration == "information":
            raise ValueError("the planar model explores by Brownian motion only")
        if model != "planar" and features:
            raise ValueError("features belong to the planar model")
        if model == "planar" and description:
            raise ValueError("the planar model cannot use a URDF")
        self.description, self._servos = description, len(description.joints) if description else 2
        self._limits, self.mask = checked_limits(limits, self._servos), mask
        self._features, self._rng = features, np.random.default_rng(seed)
        self.size: tuple[int, int] | None = None  # of the frames: width, height
        self.fixations = 0  # learned from
        self._views: dict[int, View] = {}  # each camera's last at rest
        self.assumed: dict[int, Camera] = {}  # the lenses that the drivers state, by camera
        self._sags: deque[Array] = deque(maxlen=_MOST_SAGS)
        self._banded: deque[bool] = deque(maxlen=_BANDED_FRAMES)
        self._target: Target | None = None
        self._moves = 0  # made for that target and observed
        self._links = Links(description) if description and is_arm(description) else None
        self._clearance: Clearance | None = None  # of an arm, from its first frame on
        self._learns_as_arm = bool(description and learns_as_arm(description))
        self._begin(
            [_PLACEHOLDER_SIZE] * len(description.cameras if description else [0]), self._limits
        )

    @classmethod
    def from_urdf(
        cls,
        text: str,
        joints: Sequence[str] | None,
        cameras: Sequence[str] | str,
        limits: ArrayLike | None = None,
        seed: int = 0,
        base_link: str | None = None,
        settings: Settings | None = None,
        flange: str = "",
    ) -> Learner:
        """For the head that these joints and optical frames name. Set-points are radians.

        The limits default to the URDF's, and the base frame to its root link. Cameras that the
        URDF lacks are added to the link that `flange` names.
        """
        if flange:
            text = with_cameras(text, flange, [cameras] if isinstance(cameras, str) else cameras)
        head = HeadDescription.from_urdf(text, cameras, joints, base_link, limits)
        return cls(limits=head.limits, seed=seed, settings=settings, description=head)

    # The paper's five steps: 1 choose and look, 2 and 3 locate, 4 learn, 5 repeat.

    def next_posture(self, goal: str = "calibrate") -> Array:
        """Step 1: the set-points to try next, to "calibrate" or to fill in the "mosaic"."""
        trail = self.gaze.trail if self.gaze else None
        if self._links and not self._clearance:
            raise ValueError(_UNSTARTED)
        planner = planner_for(self.belief, self._limits, self._clearance)
        return planner.next_posture(
            self.coverage, trail, self._rng, self.settings.exploration, goal
        )

    def observe(
        self,
        frame: Array | Sequence[Array | None],
        posture: ArrayLike,
        learn: bool = True,
        base_pose: ArrayLike | None = None,
        depth_m: Array | None = None,
    ) -> Fixation:
        """Takes a uint8 frame, grey or BGR, that was exposed at rest at a posture.

        With several cameras it takes a list, with None for one that has no frame, and reports on
        the first. `base_pose` is the base's 4x4 pose in a frame that stays put, from odometry.
        `depth_m` is along the optical axis, aligned to the first camera's frame; 0 or NaN is none.
        """
        count, trail = self.belief.camera_count, self._trail_to(posture)
        frames: list[Any] = (
            list(frame) if isinstance(frame, list | tuple) and self.description else [frame]
        )
        views = [
            View.of(each, camera, self.is_arm)
            for camera, each in enumerate(frames)
            if each is not None or count == 1
        ]
        if len(frames) != count or not views:
            raise ValueError(f"give a list with a frame of each of the {count} cameras")
        if depth_m is not None and not views[0].camera:
            views[0].depth_m = shrink_depth(depth_m, views[0].size, views[0].picture.shape)
        for view in reversed(views):  # the first last, so that its gaze is the freshest
            self.rescale_for(view)
            located = self.locate(view, trail, base_pose=base_pose)
            fixation = self.learn(located) if learn else located.fixation
        return fixation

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
            self.size, self._views, self._target = self.belief.size, {}, None

    def locate(
        self, view: View, trail: Array, slack: ArrayLike = 0, base_pose: ArrayLike | None = None
    ) -> LocatedFrame[Any]:
        """Steps 2 and 3: tau* = argmax g(tau), and the gaze moves by it. No calibration changes.

        `slack` is one sigma of the posture, for a frame that was taken in motion. Several
        cameras' views may come in any order, each when it is ready.
        """
        self._fit_size(view)
        pose = None if base_pose is None else _checked_pose(base_pose, "base_pose")
        located = self._model.locate(*_frame(view, trail, slack, self.belief, self._mask), pose)
        if located.at_rest and self._links:
            posture, clearance_m = located.fixation.gaze.posture, self.settings.clearance_m
            clearance = self._clearance or Clearance(self._links, posture, clearance_m)
            self._clearance = clearance.found_at(posture)
        if located.at_rest:
            self._views[view.camera] = located.view
            self._banded.append(located.view.flicker is not None)
        return located

    def learn(self, sighting: LocatedFrame[Any]) -> Fixation:
        """Step 4: updates p(alpha) and p(lambda) given tau*, if the frame can be trusted."""
        if sighting.at_rest:
            self._model.adapt_to_changes(sighting)
        if not (sighting.at_rest and self._model.accepts(sighting)):
            return sighting.fixation
        self._model.update_alpha(sighting)
        self._model.update_mosaic(sighting)
        self.fixations += not sighting.view.camera
        return replace(sighting.fixation, learned=True)

    def learn_all(self, pictures: Sequence[tuple[View, Array, Array | None]]) -> ArmStay:
        """The same for an arm's views that are all at hand, each with its trail and base pose."""
        self._fit_size(pictures[0][0])
        assert isinstance(self._model, ArmModel)
        self._model.learn_all(
            (view.masked(self._mask), trail, pose) for view, trail, pose in pictures
        )
        self.fixations = len(self._model.stay.linked)
        return self._model.stay

    # Aiming

    def aim_at_pixel(self, u: float, v: float, depth_m: float = 0.0) -> Aim:
        """The posture that brings a pixel of the last frame to the middle.

        `depth_m` is along the optical axis. With 0, it is the depth that was learned around there,
        or that another camera sees.
        """
        gaze, planner = self._last_gaze(), self._planner
        target = Target.at_pixel(self.belief, self._views.get(0), gaze, (u, v), depth_m)
        for camera, other in self._model.gazes.items():
            if camera and camera in self._views and np.array_equal(other.trail, gaze.trail):
                target = planner.triangulate(target, self._views[camera], other)
        return self._aim(target)

    def aim_at_direction(self, direction: ArrayLike) -> Aim:
        """The posture that looks along a vector of the base frame: x forward, y left, z up."""
        return self._aim(Target.along(direction))

    def aim_at_point(self, point: ArrayLike) -> Aim:
        """The posture that looks at a point of the base frame, in metres."""
        return self._aim(Target.at_point(point))

    def find_target(self) -> Array | None:
        """The pixel at which the last frame shows the last target. None if it cannot be found."""
        if self._target is None or 0 not in self._views:
            raise ValueError("nothing has been aimed at and observed yet")
        view = self._views[0]
        found = self._planner.find(self._target, view, self._last_gaze())
        return found.pixel if found and found.margin_px * view.scale < _FOUND_PX else None

    def correct(self) -> Aim | None:
        """After a move and its frame: one more move that removes the miss, if that can be seen."""
        if (pixel := self.find_target()) is None:
            return None
        assert self._target
        self._moves += 1
        return self._planner.correct(
            self._target, self._views[0], self._last_gaze(), pixel, self._moves
        )

    def predicted_view(self, posture: ArrayLike) -> Array:
        """The small BGR picture expected at a posture, before the head moves there."""
        gaze = self.belief.follow(self._last_gaze(), self._trail_to(posture)[-1])
        return self._model.predicted_view(gaze)

    # The head on its robot

    def observe_point(self, u: float, v: float, point: ArrayLike, gaze: Gaze | None = None) -> str:
        """This pixel of the last frame, or of the frame with that gaze, shows a known point.

        A few of them fix the head's place on the robot. The sentence says how many are used, and
        names earlier ones that now seem wrong. A ValueError names this one if it does.
        """
        model, gaze, pixel = self._sighted(u, v, gaze)
        return model.observe_point(gaze, pixel, _checked(point, (3,), "a point"))

    def observe_marker(
        self, u: float, v: float, T_base_link: ArrayLike, gaze: Gaze | None = None
    ) -> str:
        """The same for a pixel that shows the one spot which is fixed on a link with that pose.

        The spot's place on the link is learned. The sentence says which turn of it is missing.
        """
        model, gaze, pixel = self._sighted(u, v, gaze)
        view = self._views.get(0) if np.array_equal(gaze.trail, self._last_gaze().trail) else None
        reading = view.inverse_depth_at(pixel) if view else None
        pose = _checked_pose(T_base_link, "T_base_link")
        return model.observe_marker(gaze, pixel, pose, 1 / reading[0] if reading else 0.0)

    @property
    def marker_advice(self) -> str:
        """What sightings of a marker would place the head on its robot. Empty once they have."""
        return self._model.marker_advice if isinstance(self._model, SphericalModel) else ""

    def observe_joints(self, posture: ArrayLike, positions: ArrayLike) -> None:
        """At rest at these set-points, the joints read these positions, as a head that sags does.

        Only the calibrated URDF needs it, since that is used with the positions.
        """
        shape = (self._servos,)
        sag = _checked(positions, shape, "positions") - _checked(posture, shape, "a posture")
        self._sags.append(sag)

    def calibrated_urdf(self) -> str:
        """The URDF's own text, with the corrected origins. A ValueError says why there is none."""
        model = self._described("a calibrated URDF")
        if refusal := self.export_refusal:
            raise ValueError(f"corrected origins cannot make this URDF right: {refusal}")
        assert self.description
        return self._corrections(model).applied_to(self.description)

    def own_urdf(
        self, joints: Sequence[str] = ("pan", "tilt"), base_link: str = "head_base"
    ) -> str:
        """A URDF for a head that came without one. A ValueError says why there is none."""
        belief = self.belief
        if self.description or not (isinstance(belief, SphericalBelief) and belief.calibrated):
            raise ValueError("only a calibrated head without a URDF has a URDF of its own")
        return urdf_of(belief, base_link, joints, self._limits)

    def hand_eye(self) -> HandEye:
        """Where an arm's camera is on its flange. A ValueError says why that is not known."""
        model = self._described("a hand-eye calibration")
        if not isinstance(model, ArmModel):
            raise ValueError("a hand-eye calibration is an arm's: a head has its calibrated URDF")
        assert self.description
        return HandEye.of(self.description, model.belief)

    def origin_corrections(self) -> list[Quantity]:
        """What `calibrated_urdf` changes, by the joints' names. Empty if it cannot be had.

        What it leaves as it is has a value of 0, and a sigma of NaN.
        """
        if not (self.description and self.calibrated) or self.export_refusal:
            return []
        return self._corrections(self._described("corrections")).quantities

    # What it knows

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
    def camera(self) -> Camera | None:
        """The lens. None for the planar model, and before the first frame."""
        return self.belief.camera if self.size else None

    @property
    def cameras(self) -> list[Camera]:
        """The lens of each camera, or none as for `camera`. A stereo pair comes rectified."""
        lenses = (self.belief.of(index).camera for index in range(self.belief.camera_count))
        cameras = [each for each in lenses if each and self.size]
        for index, stated in self.assumed.items():
            if cameras and tuple(stated.size) == cameras[index].size:
                cameras[index] = replace(cameras[index], readout=stated.readout)
        if not (self.description and cameras[1:]):
            return cameras
        poses = self.camera_poses(one_turn(self._limits).mean(1))
        return with_rectification(cameras, poses, self.description.carried)

    def camera_poses(self, posture: ArrayLike) -> list[Array]:
        """Each camera's 4x4 pose on the base, with the shafts at a posture."""
        trail = extend_trail(None, _checked(posture, (self._servos,), "a posture"))
        cameras = map(self.belief.of, range(self.belief.camera_count))
        return [each.optical_pose(each.expect(trail)) for each in cameras]

    @property
    def calibrated(self) -> bool:
        """Whether there is reason to trust the aim."""
        return self.belief.calibrated

    @property
    def verified(self) -> bool:
        """False after loading, and while something is amiss, until frames confirm the model."""
        return self._model.verified

    @property
    def alarmed(self) -> bool:
        """Whether a lasting surprise has been noticed and not yet recovered from."""
        return self._model.alarmed

    @property
    def changes(self) -> int:
        """How many lasting changes of the head or the room have been acted on."""
        return self._model.changes

    @property
    def fault(self) -> str:
        """A sentence while the camera or a joint is stuck. Nothing is learned or lost meanwhile."""
        return self._model.fault

    @property
    def unconfirmed(self) -> str:
        """What would confirm a calibration that is not `verified`."""
        if self.verified or not self.calibrated:
            return ""
        if self.fault or self.alarmed:
            return self.status
        if self.is_arm:
            return "a look that turns the camera by over 5 degrees, at clutter, would confirm it"
        return (
            "a look that turns the head by over 2 degrees, at a view with detail, would confirm it"
        )

    @property
    def status(self) -> str:
        """How things stand, in a sentence."""
        if self.fault:
            return f"{self.fault}. The calibration is kept"
        if self.alarmed:
            return (
                "the head or the room has changed: the calibration serves until a better one has"
                " been learned, unless learning is frozen"
            )
        state = "calibrated" if self.calibrated else "not calibrated yet"
        if self.calibrated and not self.verified:
            state += ", but not yet confirmed by the pictures"
        coverage, belief = self.coverage, self.belief
        banded = sum(self._banded) > _BANDED_SHARE * len(self._banded)
        notes = (
            self.mistake,
            coverage.trouble or self._model.news,
            coverage.cause,
            self.disagreement,
            _FLICKER * banded,
            _MISALIGNED
            if isinstance(belief, SphericalBelief) and belief.is_depth_misaligned
            else "",
        )
        return "; ".join(filter(None, (state, *notes)))

    @property
    def disagreement(self) -> str:
        """A sentence if the pictures contradict a lens that was assumed."""
        belief = self.belief
        if not (belief.calibrated and isinstance(belief, SphericalBelief)):
            return ""
        sentences = (disagreement(each, belief.of(index)) for index, each in self.assumed.items())
        return "; ".join(filter(None, sentences))

    @property
    def mistake(self) -> str:
        """A sentence with the mend, if the pictures show a mistake in the URDF or the drivers."""
        return "; ".join(each.sentence for each in self._model.findings)

    @property
    def export_refusal(self) -> str:
        """The mistakes that no corrected origins can mend."""
        return "; ".join(each.sentence for each in self._model.findings if not each.can_export)

    @property
    def caveat(self) -> str:
        """A sentence for whatever is exported before the calibration is `done`."""
        if not self.calibrated:
            return "Not finished: the lens is learned, but not yet how every joint turns it."
        if (progress := self.progress()).done or self.is_arm:  # whose export states its own error
            return ""
        miss_deg, floor_deg = np.degrees([progress.miss_rad, progress.floor_rad])
        return (
            f"Not finished: a look may miss by {miss_deg:.2f} degrees, where the servos allow"
            f" {floor_deg:.2f}. More pictures would improve it."
        )

    def progress(self, accuracy_rad: float = 0.0) -> Progress:
        """The predicted miss against an accuracy. 0 asks for about what the servos allow."""
        return self._planner.progress(self.coverage, accuracy_rad)

    def cross_check(self) -> list[Check]:
        """How its own moves are predicted by the head as it was told, and by fits without them."""
        if not (isinstance(self._model, SphericalModel) and self.size):
            return []
        sizes = [camera.size for camera in self.cameras]
        stated = {i: each.lens for i, each in self.assumed.items() if tuple(each.size) == sizes[i]}
        return left_out(self._model.stay, stated)

    def claim(self, name: str, views: Sequence[View]) -> Claim:
        """What `learn_to_look.checking` tests on these views. It rescales the learner for them."""
        for view in views:
            self.rescale_for(view)
            self._fit_size(view)
            _check_size(view, self.belief)
        if not isinstance(self._model, SphericalModel):
            raise ValueError("only the spherical model can be checked")
        return self._model.claim(name)

    def miss_map(self, n: int = 21) -> tuple[Array, Array]:
        """Postures (n, n, 2), and the expected RMS miss in radians of a look from each."""
        return self._planner.miss_map(self.coverage, n)

    def field_of_regard(self) -> Regard | None:
        return self._planner.field_of_regard()

    def summary(self) -> list[Quantity]:
        """The lens and the servos in physical units."""
        return self._model.summary()

    def panorama(self) -> Panorama:
        return self.painter()()

    def painter(self) -> Callable[[], Panorama]:
        """A function that paints the mosaic as it is now, at any time and on any thread."""
        return self._model.painter()

    def locator(self) -> Callable[[View, Array, ArrayLike], Fixation]:
        """A quick `locate` in the room as it is now, for any thread. It changes nothing."""
        locate, belief, mask = self._model.locator(), self.belief, self._mask
        return lambda view, trail, slack: locate(*_frame(view, trail, slack, belief, mask))

    # What it is told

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

    # Keeping

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, atomically, and keeps the one before it as `<name>.previous`."""
        calibration.write(path, self.snapshot(), by_user=True)

    def snapshot(self) -> dict[str, Any]:
        """What `save` writes. Later learning does not change it."""
        head = self.description
        return {
            "model": self.model,
            "size": self.size or (0, 0),
            "limits": self._limits,
            "first_limits": self._first_limits,
            "settings": json.dumps(asdict(self.settings)),
            "random_state": json.dumps(self._rng.bit_generator.state),
            "fixations": self.fixations,
            "stated_lenses": json.dumps({k: each.fields() for k, each in self.assumed.items()}),
            "joint_sags": np.reshape(self._sags, (-1, self._servos)),
            "own_features": self._features is not None,
            **({} if self._mask is None else {"mask": self._mask}),
            **prefixed("gaze", vars(self.gaze) if self.gaze else {}),
            **prefixed("urdf", {name: getattr(head, name) for name in _URDF} if head else {}),
            **self._model.state(),
        }

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        features: Features | None = None,
        settings: Settings | None = None,
    ) -> Learner:
        """Opens a saved learner. It needs its own `features` again; `settings` replace its own."""
        stored = calibration.read(path)
        if stored.get("own_features", False) != (features is not None):
            raise calibration.CalibrationError(f"{path} was learned with other features")
        try:
            own = json.loads(str(stored["settings"]))
            settings = settings or Settings(**{**own, "table_one": TableOne(**own["table_one"])})
            urdf = {name: value.tolist() for name, value in section("urdf", stored).items()}
            head = HeadDescription.from_urdf(**urdf, limits=stored["limits"]) if urdf else None
            told = stored["limits"], 0, settings, stored.get("mask"), features, head
            learner = cls(str(stored["model"]), *told)
            learner._restore(stored)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise calibration.CalibrationError(f"{path} is damaged: {error!r}") from error
        return learner

    def _restore(self, stored: Mapping[str, Array]) -> None:
        self._learns_as_arm = "is_arm" in stored
        self._rng.bit_generator.state = json.loads(str(stored["random_state"]))
        stated = json.loads(str(stored.get("stated_lenses", "{}")))
        self.assumed = {int(index): Camera.from_fields(each) for index, each in stated.items()}
        self._sags.extend(stored.get("joint_sags", ()))
        width, height = stored["size"].tolist()
        if width:
            self.size, self.fixations = (width, height), int(stored["fixations"])
            self._begin(
                np.reshape(stored.get("frame_sizes", self.size), (-1, 2)).tolist(),
                stored["first_limits"],
            )
            self._model.restore(stored)
        if gaze := section("gaze", stored):
            self._model.gazes[0] = Gaze(**{**gaze, "registered": bool(gaze["registered"])})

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
        self._first_limits, endless = limits, np.isinf(limits[:, 0])
        if endless.any() and self.model == "planar":
            raise ValueError("the planar model needs finite limits")
        self._model: Model[Any]
        settings, head = self.settings, self.description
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

    def _aim(self, target: Target) -> Aim:
        if target.pixel is None and self.calibrated and self.belief.disorientation:
            raise ValueError(self.belief.disorientation)
        if self._links and not self._clearance:
            raise ValueError(_UNSTARTED)
        self._target, self._moves = target, 0
        return self._planner.aim(self._last_gaze(), target)

    def _described(self, wanted: str) -> SphericalModel | ArmModel:
        if not (self.description and isinstance(self._model, SphericalModel | ArmModel)):
            raise ValueError(f"for {wanted}, make the learner from a URDF")
        if not self.calibrated:
            raise ValueError(f"for {wanted}, calibrate first: {self.status}")
        return self._model

    def _sighted(self, u: float, v: float, gaze: Gaze | None) -> tuple[SphericalModel, Gaze, Array]:
        model, gaze = self._described("known points"), gaze or self._last_gaze()
        if isinstance(model, ArmModel):
            raise ValueError("an arm needs no known points: its own moves place its camera")
        pixel = Target.at_pixel(self.belief, None, gaze, (u, v)).pixel
        assert pixel is not None
        return model, gaze, pixel

    def _corrections(self, model: SphericalModel | ArmModel) -> Corrections:
        sag = np.mean(self._sags, axis=0) if self._sags else np.zeros(self._servos)
        return model.corrections(one_turn(self._limits).mean(1), sag)

    def _trail_to(self, posture: ArrayLike) -> Array:
        set_points = _checked(posture, (self._servos,), "a posture")
        return extend_trail(self.gaze.trail if self.gaze else None, set_points)

    def _last_gaze(self) -> Gaze:
        if self.gaze is None:
            raise ValueError("no frame has been observed yet")
        return self.gaze


def _checked(values: ArrayLike, shape: tuple[int, ...], what: str) -> Array:
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"{what} must be {'x'.join(map(str, shape))} finite numbers, not {values!r}"
        )
    return array


def _checked_pose(values: ArrayLike, what: str) -> Array:
    pose = _checked(values, (4, 4), what)
    if not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3):
        raise ValueError(f"{what} must hold a rotation, not {pose[:3, :3].tolist()}")
    return pose


def _frame(
    view: View, trail: Array, slack: ArrayLike, belief: Belief, mask: Array | None
) -> tuple[View, Array, Array]:
    """As a model takes it."""
    _check_size(view, belief)
    trail = np.array(trail, float)
    masked = view.masked(None if view.camera else mask)
    return masked, trail, np.asarray(slack, float) + 0 * trail[-1]


def _check_size(view: View, belief: Belief) -> None:
    if view.size != (size := belief.of(view.camera).size):
        raise ValueError(
            "this calibration is for frames of {}x{}, not {}x{}".format(*size, *view.size)
        )
