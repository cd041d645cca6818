"""A head's place on its robot: known points and markers in, URDFs and mounts out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.results import Gaze, Quantity
from learn_to_look.estimation.spherical.arm.hand_eye import HandEye
from learn_to_look.estimation.spherical.arm.model import ArmModel
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.corrections import Corrections
from learn_to_look.estimation.spherical.model import SphericalModel
from learn_to_look.estimation.spherical.own_axes import urdf_of
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner.inputs import checked, checked_pose
from learn_to_look.learner.knowledge import Knowledge
from learn_to_look.planning.limits import finite_limits
from learn_to_look.planning.targets import checked_pixel


class OnRobot(Knowledge):
    """The part of a `Learner` that works in the robot's frames, in metres."""

    def observe_point(self, u: float, v: float, point: ArrayLike, gaze: Gaze | None = None) -> str:
        """Records that pixel (u, v) shows a known point of the base frame, in metres.

        A few such points determine the head's place on the robot. The pixel is in the last frame,
        or in the frame that had `gaze`. Returns a sentence that says how many points are used, and
        names earlier ones that now seem wrong.

        Raises ValueError if this point seems wrong, if an argument is malformed, or unless the
        learner is that of a calibrated head with a URDF.
        """
        model, gaze, pixel = self._checked_sighting(u, v, gaze)
        return model.observe_point(gaze, pixel, checked(point, (3,), "a point"))

    def observe_marker(
        self, u: float, v: float, T_base_link: ArrayLike, gaze: Gaze | None = None
    ) -> str:
        """Records that pixel (u, v) shows the marker: one spot that is fixed on a moving link.

        `T_base_link` is that link's 4x4 pose. The spot's place on the link is learned. Returns a
        sentence that says which rotation of the link is still missing. Takes `gaze`, and raises
        ValueError, as `observe_point` does.
        """
        model, gaze, pixel = self._checked_sighting(u, v, gaze)
        depth_m = self._measured_depth_m(gaze, pixel)
        return model.observe_marker(gaze, pixel, checked_pose(T_base_link, "T_base_link"), depth_m)

    @property
    def marker_advice(self) -> str:
        """A sentence on which marker sightings would place the head. Empty once it is placed."""
        return self._model.marker_advice if isinstance(self._model, SphericalModel) else ""

    def observe_joints(self, posture: ArrayLike, positions: ArrayLike) -> None:
        """Records the `positions` that the joints report at rest at the set-points `posture`.

        The two differ on a head that sags. Only `calibrated_urdf` needs this, since a URDF is used
        with reported positions. Raises ValueError unless both have a finite number for each servo.
        """
        shape = (self._servos,)
        sag = checked(positions, shape, "positions") - checked(posture, shape, "a posture")
        self._sags.append(sag)

    def calibrated_urdf(self) -> str:
        """Returns the text of the learner's URDF, with corrected origins.

        Raises ValueError if there is no URDF, no calibration yet, or an `export_refusal`.
        """
        model = self._calibrated_urdf_model("a calibrated URDF")
        refusal = self.export_refusal
        if refusal:
            raise ValueError(f"corrected origins cannot make this URDF right: {refusal}")
        assert self.description
        return self._corrections(model).applied_to(self.description)

    def own_urdf(
        self, joints: Sequence[str] = ("pan", "tilt"), base_link: str = "head_base"
    ) -> str:
        """Returns the text of a URDF for a head that came without one, with these names in it.

        Raises ValueError if the learner has a URDF, is planar, or is not calibrated yet.
        """
        belief = self.belief
        if self.description or not (isinstance(belief, SphericalBelief) and belief.calibrated):
            raise ValueError("only a calibrated head without a URDF has a URDF of its own")
        return urdf_of(belief, base_link, joints, self._limits)

    def hand_eye(self) -> HandEye:
        """Returns where an arm's camera is on its flange.

        Raises ValueError unless the learner is that of a calibrated arm.
        """
        model = self._calibrated_urdf_model("a hand-eye calibration")
        if not isinstance(model, ArmModel):
            raise ValueError("a hand-eye calibration is an arm's: a head has its calibrated URDF")
        assert self.description
        return HandEye.of(self.description, model.belief)

    def origin_corrections(self) -> list[Quantity]:
        """Returns what `calibrated_urdf` changes, by joint name. Empty if that would raise.

        A quantity that it leaves as it is has a value of 0 and a sigma of NaN.
        """
        if not (self.description and self.calibrated) or self.export_refusal:
            return []
        return self._corrections(self._calibrated_urdf_model("corrections")).quantities

    def _calibrated_urdf_model(self, wanted: str) -> SphericalModel | ArmModel:
        """Returns the model if it has a URDF and is calibrated. `wanted` words the error."""
        if not (self.description and isinstance(self._model, SphericalModel | ArmModel)):
            raise ValueError(f"for {wanted}, make the learner from a URDF")
        if not self.calibrated:
            raise ValueError(f"for {wanted}, calibrate first: {self.status}")
        return self._model

    def _checked_sighting(
        self, u: float, v: float, gaze: Gaze | None
    ) -> tuple[SphericalModel, Gaze, Array]:
        """Returns the model, gaze and pixel for a known point or a marker, or raises ValueError."""
        model = self._calibrated_urdf_model("known points")
        gaze = gaze or self._last_gaze()
        if isinstance(model, ArmModel):
            raise ValueError("an arm needs no known points: its own moves place its camera")
        return model, gaze, checked_pixel(self.belief, (u, v), depth_m=0.0)

    def _measured_depth_m(self, gaze: Gaze, pixel: Array) -> float:
        """Returns the depth camera's reading at a pixel, or 0. Only the last frame's is kept."""
        is_last_frame = np.array_equal(gaze.trail, self._last_gaze().trail)
        view = self._views.get(0) if is_last_frame else None
        reading = view.inverse_depth_at(pixel) if view else None
        if not reading:
            return 0.0
        inverse_depth, _ = reading
        return 1 / inverse_depth

    def _corrections(self, model: SphericalModel | ArmModel) -> Corrections:
        sag = np.mean(self._sags, axis=0) if self._sags else np.zeros(self._servos)
        return model.corrections(finite_limits(self._limits).mean(1), sag)
