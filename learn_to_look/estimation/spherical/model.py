"""The spherical model, composed of a stay, the keeper that monitors it, and the known points."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.estimation.model import LocatedFrame, Locator
from learn_to_look.estimation.results import Coverage, Finding, Fixation, Gaze, Panorama, Quantity
from learn_to_look.estimation.spherical import storing
from learn_to_look.estimation.spherical.attempt import Attempt
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.keeper import Keeper
from learn_to_look.estimation.spherical.checking.claims import Claim
from learn_to_look.estimation.spherical.corrections import Corrections
from learn_to_look.estimation.spherical.depth_camera import room_in_3d
from learn_to_look.estimation.spherical.findings import findings
from learn_to_look.estimation.spherical.graph.factors.known_points import KnownPoint
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.registrar import Registrar, Registration, report
from learn_to_look.estimation.spherical.readings import Readings
from learn_to_look.estimation.spherical.rescaling import rescale_to
from learn_to_look.estimation.spherical.room import painting
from learn_to_look.estimation.spherical.room.mosaic import SphereMosaic
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.spherical.summary import summary
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.layout import layout_of
from learn_to_look.geometry.lens import Lens, PlumbBob
from learn_to_look.geometry.pointing import angle_between
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

Frame: TypeAlias = LocatedFrame[Registration]

# Without a URDF, the head is taken to have two servos that both carry its one camera.
_PAN_TILT_SERVOS = (0, 1)
_PAN_TILT_CARRIED = ((True, True),)

_ELSEWHERE_RAD = np.radians(45)  # no error of a URDF puts a known point so far from its pixel


class SphericalModel:
    """The `Model` of a head whose cameras rotate in a room. See that protocol for its methods."""

    def __init__(
        self,
        settings: Settings,
        sizes: Array,
        limits: Array,
        endless: Array,
        description: HeadDescription | None = None,
    ) -> None:
        self.settings = settings
        self._blank = blank_stay(settings, sizes, limits, endless, description)
        self._keeper = Keeper(self._blank.with_prior(self._blank.prior))
        self._attempt = Attempt(len(sizes))
        self.gazes: dict[int, Gaze] = {}

    @property
    def stay(self) -> Stay:
        return self._keeper.stay

    @property
    def belief(self) -> SphericalBelief:
        return self._keeper.belief

    @property
    def verified(self) -> bool:
        return self._keeper.watch.verified

    @property
    def alarmed(self) -> bool:
        return self._keeper.watch.alarmed

    @property
    def fault(self) -> str:
        return self._keeper.watch.fault

    @property
    def changes(self) -> int:
        return self._keeper.changes

    @property
    def change_notice(self) -> str:
        return self._keeper.change_notice

    @property
    def coverage(self) -> Coverage:
        return self._keeper.coverage(self._attempt.coverage(self.stay))

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None
    ) -> Frame:
        at_rest = not posture_sigma.any()
        prediction = self.stay.predict(view, trail, posture_sigma)
        found = self._keeper.watch.register(prediction, at_rest, base_pose)
        fixation = report(prediction, found, self.gazes.get(view.camera))
        if at_rest:
            self.gazes[view.camera] = fixation.gaze
        return LocatedFrame(view, fixation, at_rest, found)

    def adapt_to_changes(self, frame: Frame) -> None:
        view = frame.view
        trail = frame.fixation.gaze.trail
        found = replace(frame.evidence, quality=frame.fixation.quality)
        if self._attempt.note(self.stay, view, trail, found):
            self._keeper.stay = self._blank.with_prior(self._blank.prior)
        elif self.stay.belief.calibrated and self._keeper.adapt(view, trail, found):
            self._attempt.forget_failures()
            self.gazes = {camera: self.belief.of(camera).expect(trail) for camera in self.gazes}

    def accepts(self, frame: Frame) -> bool:
        """Returns whether a frame can be learned from."""
        keyframes = self.stay.room.keyframes
        found = frame.evidence
        if not frame.fixation.trusted or found.shows_parallax:
            return False
        disputed = self._keeper.watch.others_dispute(frame.view.camera, frame.fixation.gaze.trail)
        if disputed and not found.new_room:
            return False
        if keyframes and keyframes[-1].view is frame.view:  # a trial that won has learned from it
            return False
        # The keyframes that placed the frame may have been dropped while it waited.
        return all(link.partner in keyframes for link in found.links)

    def update_alpha(self, frame: Frame) -> None:
        gaze = frame.fixation.gaze
        camera = frame.view.camera
        is_kept = self._keeper.add(frame.view, gaze.trail, frame.evidence)
        if is_kept and self.gazes.get(camera) is gaze:
            kept = self.stay.room.keyframes[-1]
            pose = log(kept.R_world_camera)
            self.gazes[camera] = Gaze(
                gaze.trail, pose, kept.motor_error_covariance, bool(kept.links)
            )

    def update_mosaic(self, frame: Frame) -> None:
        room = self.stay.room
        if not room.keyframes:
            return
        newest = room.keyframes[-1]
        pose = newest.R_world_camera if newest.view is frame.view else frame.evidence.R_world_camera
        room.draw(frame.view, pose, self.stay.belief)

    def assume(self, lens: Lens, index: int) -> None:
        """Takes a lens as the prior of camera `index`, unless something has been learned."""
        blank = self._blank
        if self.stay.belief.calibrated or self.stay.room.keyframes.linked:
            return
        models = list(blank.belief.lens_models)
        models[index] = lens.ros_model
        prior = blank.prior.with_lens(lens, blank.belief.layout.lenses[index])
        self._blank = blank.with_prior(prior, replace(blank.belief, lens_models=tuple(models)))
        self._keeper.stay = self._blank.with_prior(prior)

    def resize(self, view: View) -> None:
        """Rescales the model to this view's resolution.

        The field of view is assumed to be the same, which later pictures must confirm.
        """
        keeper = self._keeper
        rescale_to(self._blank, view)
        scale = rescale_to(self.stay, view)
        if view.camera == 0:
            keeper.points = keeper.points.rescaled(scale)
        keeper.await_confirmation(cropped_camera=view.camera)

    def observe_point(self, gaze: Gaze, pixel: Array, point: Array) -> str:
        """Adds a point of the base frame that is seen at a pixel, and returns a status."""
        belief = self.belief
        towards_point = point - belief.optical_pose(gaze)[:3, 3]
        off_rad = angle_between(towards_point, belief.direction(gaze, pixel))
        if not off_rad < _ELSEWHERE_RAD:
            raise ValueError(
                f"the point is {np.degrees(off_rad):.0f} degrees from that pixel's direction, and"
                " is not used: check its frame and its unit"
            )
        known = KnownPoint.seen(self.stay.belief, gaze, pixel, point)
        return self._keeper.points.add(self.stay.belief, self.stay.prior, known)

    def observe_marker(self, gaze: Gaze, pixel: Array, T_base_link: Array, read_m: float) -> str:
        """Adds a sighting of a marker on a link, and returns a status sentence."""
        seen = KnownPoint.seen(self.stay.belief, gaze, pixel, T_base_link[:3, 3])
        sighting = replace(seen, R_base_link=T_base_link[:3, :3], read_m=read_m)
        return self._keeper.add_sighting(sighting)

    @property
    def marker_advice(self) -> str:
        return self._keeper.points.advice

    @property
    def findings(self) -> list[Finding]:
        return findings(self.stay.belief, self.stay.prior)

    def corrections(self, middle: Array, sag: Array) -> Corrections:
        """Returns the corrections to the URDF's origins, under its best reading."""
        belief = self.belief
        readings = self.stay.prior.readings
        assert readings
        return Corrections.of(readings.origins(belief.reading), belief, middle, sag)

    def claim(self, name: str) -> Claim:
        """Returns the calibration as a claim to check or, before there is one, the URDF."""
        if self.belief.calibrated:
            return Claim.of_calibration(name, self.stay)
        return Claim.of_description(name, self._blank)

    def summary(self) -> list[Quantity]:
        return summary(self.belief, self._blank.joints, self._blank.cameras)

    def predicted_view(self, gaze: Gaze) -> Array:
        """Returns the picture that the first camera is expected to take at a gaze."""
        return painting.view_from(self.belief, self.stay.room.photographs(), exp(gaze.pose))

    def locator(self) -> Locator:
        """Returns a function that locates frames in a copy of the room, for another thread."""
        belief = self.stay.belief
        room = self.stay.room
        gazes = dict(self.gazes)
        is_stale = self._keeper.watch.room_is_stale
        least_sharpness = self.settings.least_sharpness
        keyframes = [] if is_stale else [replace(keyframe) for keyframe in room.keyframes]
        mosaic = SphereMosaic(room.mosaic.cells.copy())

        def locate(view: View, trail: Array, posture_sigma: Array) -> Fixation:
            prediction = Prediction(belief, keyframes, mosaic, view, trail, posture_sigma)
            found = Registrar(prediction, least_sharpness, on_trial=False).register(thorough=False)
            return report(prediction, found, gazes.get(view.camera))

        return locate

    def painter(self) -> Callable[[], Panorama]:
        """Returns a function that paints a copy of the room, for another thread."""
        room = self.stay.room
        mosaic = SphereMosaic(room.mosaic.cells.copy())
        belief = self.belief
        photographs = room.photographs()
        keyframes = [replace(keyframe) for keyframe in room.keyframes]

        def paint() -> Panorama:
            panorama = painting.panorama(belief, photographs, mosaic)
            return replace(panorama, scene=room_in_3d(belief, keyframes))

        return paint

    def state(self) -> dict[str, Any]:
        state = storing.state_of(self.stay, self._keeper.points)
        return {**state, "told_offset_m": self.settings.lens_offset_m}

    def restore(self, state: Mapping[str, Any]) -> None:
        keeper = self._keeper
        keeper.stay, keeper.points = storing.restored(state, self._blank)
        has_urdf = self.stay.prior.readings is not None
        if not has_urdf and tuple(state["told_offset_m"]) != self.settings.lens_offset_m:
            self.stay.take_stated_offset()
        keeper.await_confirmation()


def blank_stay(
    settings: Settings,
    sizes: Array,
    limits: Array,
    endless: Array,
    description: HeadDescription | None,
) -> Stay:
    """Returns a stay with no pictures, whose prior holds only what the arguments state."""
    middle = limits.mean(1)
    servos = description.servos if description else _PAN_TILT_SERVOS
    carried = description.carried if description else _PAN_TILT_CARRIED
    layout = layout_of(servos, carried)
    readings = Readings(description) if description else None
    prior = Prior.of(layout, sizes, np.ptp(limits, axis=1), settings, readings)
    prior = replace(prior, endless=endless)
    belief = SphericalBelief(
        sizes=sizes,
        mean=prior.stated.mean,
        covariance=prior.stated.covariance,
        reference_posture=np.zeros_like(middle) if description else middle,
        noise_variances=prior.noise.variances,
        noise_samples=prior.noise.samples,
        forward_posture=middle if description else np.array(settings.forward_posture or middle),
        balance=np.zeros((2, len(limits))),
        travelled=np.zeros_like(middle),
        upper_edge=settings.upper_edge,
        servos=servos,
        carried=carried,
        metric=prior.is_metric,
        lens_models=(PlumbBob.ros_model,) * len(sizes),
    )
    if readings:
        belief = readings.applied_to(belief, readings.first(prior.span))
    joints = description.joints if description else ("servo 0", "servo 1")
    cameras = description.cameras if description else ("the camera",)
    return Stay(prior, belief, settings, joints, cameras)
