"""What a learner knows, and how far to trust it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.comparison import disagreement
from learn_to_look.estimation.rectification import with_rectification
from learn_to_look.estimation.results import Check, Panorama, Quantity, Regard
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.checking.claims import Claim
from learn_to_look.estimation.spherical.checking.left_out import left_out
from learn_to_look.estimation.spherical.model import SphericalModel
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.learner.core import Core
from learn_to_look.learner.inputs import check_size, checked
from learn_to_look.planning.limits import finite_limits
from learn_to_look.planning.planner import Progress

_FLICKERING_SHARE = 0.34  # of recent frames: blinds band one frame, and lamps most
_FLICKER = "the light flickers, and its bands are taken out of the pictures"
_MISALIGNED = "the depth disagrees with the pictures, and is not used: align it to the frames"


class Knowledge(Core):
    """The part of a `Learner` that reports."""

    @property
    def camera(self) -> Camera | None:
        """The first camera's learned lens. None for the planar model, and before any frame."""
        return self.belief.camera if self.size else None

    @property
    def cameras(self) -> list[Camera]:
        """The learned lens of each camera; a stereo pair's include their rectification.

        It is empty where `camera` is None.
        """
        if not self.size:
            return []
        lenses = (self.belief.of(index).camera for index in range(self.belief.camera_count))
        cameras = [camera for camera in lenses if camera]
        for index, stated in self.assumed.items():
            if cameras and tuple(stated.size) == cameras[index].size:
                cameras[index] = replace(cameras[index], readout=stated.readout)
        if not self.description or len(cameras) < 2:
            return cameras
        poses = self.camera_poses(finite_limits(self._limits).mean(1))
        return with_rectification(cameras, poses, self.description.carried)

    def camera_poses(self, posture: ArrayLike) -> list[Array]:
        """Returns each camera's 4x4 pose T_base_optical, with the shafts at a posture.

        Raises ValueError unless the posture has a finite number for each servo.
        """
        trail = extend_trail(None, checked(posture, (self._servos,), "a posture"))
        beliefs = [self.belief.of(camera) for camera in range(self.belief.camera_count)]
        return [belief.optical_pose(belief.expect(trail)) for belief in beliefs]

    def summary(self) -> list[Quantity]:
        """Returns the learned quantities of the lens and the servos, with sigmas and units."""
        return self._model.summary()

    def panorama(self) -> Panorama:
        """Returns the mosaic of all that has been seen, painted as pictures."""
        return self.painter()()

    def painter(self) -> Callable[[], Panorama]:
        """Returns a function that paints the `panorama` as it is now, later and on any thread."""
        return self._model.painter()

    def miss_map(self, count: int = 21) -> tuple[Array, Array]:
        """Returns a grid of postures, and the expected RMS miss in radians of a look from each.

        The grid spans the first two servos' ranges. The shapes are (count, count, servos) and
        (count, count).
        """
        return self._planner.miss_map(self.coverage, count)

    def field_of_regard(self) -> Regard | None:
        """Returns the field of view, and the field that the head can turn to see.

        Returns None before calibration, for the planar model, and for an arm.
        """
        return self._planner.field_of_regard()

    def progress(self, accuracy_rad: float = 0.0) -> Progress:
        """Returns how near the calibration is to an RMS miss of `accuracy_rad`.

        0 asks for about what the servos allow. Raises ValueError for a negative accuracy.
        """
        return self._planner.progress(self.coverage, accuracy_rad)

    def cross_check(self) -> list[Check]:
        """Returns checks of how well the learner's own moves are predicted.

        They test the head as it was stated, and fits from which those moves were left out. The list
        is empty for the planar model, for an arm, and before the first frame.
        """
        if not (isinstance(self._model, SphericalModel) and self.size):
            return []
        sizes = [camera.size for camera in self.cameras]
        stated = {
            index: camera.lens
            for index, camera in self.assumed.items()
            if tuple(camera.size) == sizes[index]
        }
        return left_out(self._model.stay, stated)

    def claim(self, name: str, views: Sequence[View]) -> Claim:
        """Returns the calibration as a named claim, for a check to test on these views.

        Before calibration, it claims the head as stated. The learner is rescaled to the views.
        Raises ValueError if their size does not fit, and for the planar model or an arm.
        """
        for view in views:
            self.rescale_for(view)
            self._adopt_size(view)
            check_size(view, self.belief)
        if not isinstance(self._model, SphericalModel):
            raise ValueError("only the spherical model can be checked")
        return self._model.claim(name)

    @property
    def verified(self) -> bool:
        """Whether frames have confirmed the model. False after loading, and during a problem."""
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
        """A sentence while the camera or a joint is stuck, and otherwise empty.

        Nothing is learned or lost during a fault.
        """
        return self._model.fault

    @property
    def unconfirmed(self) -> str:
        """A sentence on what would confirm a calibration that is not `verified`, or else empty."""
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
        """A sentence for the user on the state of the calibration, and on any problems."""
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
        return "; ".join([state, *self._status_notes()])

    @property
    def disagreement(self) -> str:
        """A sentence if the pictures contradict a lens given to `assume`, and otherwise empty."""
        belief = self.belief
        if not (belief.calibrated and isinstance(belief, SphericalBelief)):
            return ""
        sentences = [
            disagreement(camera, belief.of(index)) for index, camera in self.assumed.items()
        ]
        return "; ".join(sentence for sentence in sentences if sentence)

    @property
    def mistake(self) -> str:
        """The mistakes that the pictures show in the URDF or drivers, with fixes. Empty if none."""
        return "; ".join(finding.sentence for finding in self._model.findings)

    @property
    def export_refusal(self) -> str:
        """The mistakes that corrected origins cannot fix. Unless empty, no URDF is exported."""
        findings = self._model.findings
        return "; ".join(finding.sentence for finding in findings if not finding.can_export)

    @property
    def caveat(self) -> str:
        """A warning to go with anything exported before `progress` is done, and otherwise empty."""
        if not self.calibrated:
            return "Not finished: the lens is learned, but not yet how every joint turns it."
        progress = self.progress()
        if progress.done or self.is_arm:  # an arm's export states its own error
            return ""
        miss_deg, floor_deg = np.degrees([progress.miss_rad, progress.floor_rad])
        return (
            f"Not finished: a look may miss by {miss_deg:.2f} degrees, where the servos allow"
            f" {floor_deg:.2f}. More pictures would improve it."
        )

    def _status_notes(self) -> list[str]:
        """Returns the problems and news that `status` adds to the state of the calibration."""
        coverage = self.coverage
        belief = self.belief
        notes = [
            self.mistake,
            coverage.problem or self._model.change_notice,
            coverage.cause,
            self.disagreement,
        ]
        if sum(self._had_flicker) > _FLICKERING_SHARE * len(self._had_flicker):
            notes.append(_FLICKER)
        if isinstance(belief, SphericalBelief) and belief.is_depth_misaligned:
            notes.append(_MISALIGNED)
        return [note for note in notes if note]
