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
from learn_to_look.planning.limits import one_turn
from learn_to_look.planning.targets import Target


class OnRobot(Knowledge):
    """The part of a `Learner` that works in the robot's frames, in metres."""

    def observe_point(self, u: float, v: float, point: ArrayLike, gaze: Gaze | None = None) -> str:
        """This pixel of the last frame, or of the frame with that gaze, shows a known point.

        A few of them fix the head's place on the robot. The sentence says how many are used, and
        names earlier ones that now seem wrong. A ValueError names this one if it does.
        """
        model, gaze, pixel = self._sighted(u, v, gaze)
        return model.observe_point(gaze, pixel, checked(point, (3,), "a point"))

    def observe_marker(
        self, u: float, v: float, T_base_link: ArrayLike, gaze: Gaze | None = None
    ) -> str:
        """The same for a pixel that shows the one spot which is fixed on a link with that pose.

        The spot's place on the link is learned. The sentence says which turn of it is missing.
        """
        model, gaze, pixel = self._sighted(u, v, gaze)
        view = self._views.get(0) if np.array_equal(gaze.trail, self._last_gaze().trail) else None
        reading = view.inverse_depth_at(pixel) if view else None
        pose = checked_pose(T_base_link, "T_base_link")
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
        sag = checked(positions, shape, "positions") - checked(posture, shape, "a posture")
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

    def _described(self, wanted: str) -> SphericalModel | ArmModel:
        if not (self.description and isinstance(self._model, SphericalModel | ArmModel)):
            raise ValueError(f"for {wanted}, make the learner from a URDF")
        if not self.calibrated:
            raise ValueError(f"for {wanted}, calibrate first: {self.status}")
        return self._model

    def _sighted(self, u: float, v: float, gaze: Gaze | None) -> tuple[SphericalModel, Gaze, Array]:
        model = self._described("known points")
        gaze = gaze or self._last_gaze()
        if isinstance(model, ArmModel):
            raise ValueError("an arm needs no known points: its own moves place its camera")
        pixel = Target.at_pixel(self.belief, None, gaze, (u, v)).pixel
        assert pixel is not None
        return model, gaze, pixel

    def _corrections(self, model: SphericalModel | ArmModel) -> Corrections:
        sag = np.mean(self._sags, axis=0) if self._sags else np.zeros(self._servos)
        return model.corrections(one_turn(self._limits).mean(1), sag)
