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
from learn_to_look.planning.limits import one_turn
from learn_to_look.planning.planner import Progress

_FLICKERING_SHARE = 0.34  # of recent frames: blinds band one frame, and lamps most
_FLICKER = "the light flickers, and its bands are taken out of the pictures"
_MISALIGNED = "the depth disagrees with the pictures, and is not used: align it to the frames"


class Knowledge(Core):
    """The part of a `Learner` that reports."""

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
        trail = extend_trail(None, checked(posture, (self._servos,), "a posture"))
        cameras = map(self.belief.of, range(self.belief.camera_count))
        return [each.optical_pose(each.expect(trail)) for each in cameras]

    def summary(self) -> list[Quantity]:
        """The lens and the servos in physical units."""
        return self._model.summary()

    def panorama(self) -> Panorama:
        return self.painter()()

    def painter(self) -> Callable[[], Panorama]:
        """A function that paints the mosaic as it is now, at any time and on any thread."""
        return self._model.painter()

    def miss_map(self, count: int = 21) -> tuple[Array, Array]:
        """Postures (count, count, 2), and the expected RMS miss in radians of a look from each."""
        return self._planner.miss_map(self.coverage, count)

    def field_of_regard(self) -> Regard | None:
        return self._planner.field_of_regard()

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
            check_size(view, self.belief)
        if not isinstance(self._model, SphericalModel):
            raise ValueError("only the spherical model can be checked")
        return self._model.claim(name)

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
        coverage = self.coverage
        belief = self.belief
        banded = sum(self._banded) > _FLICKERING_SHARE * len(self._banded)
        notes = (
            self.mistake,
            coverage.problem or self._model.news,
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
