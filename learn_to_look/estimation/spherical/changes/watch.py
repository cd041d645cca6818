"""Watching over a calibrated head: whether its pictures still agree with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.detector import ChangeDetector
from learn_to_look.estimation.spherical.changes.diagnosis import Diagnosis
from learn_to_look.estimation.spherical.changes.surprise import with_uncertain_place
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.registrar import Registrar, Registration
from learn_to_look.geometry.arrays import Array


class Watch:
    """A detector and a diagnosis for each camera. They look at pictures, and never fit the head."""

    def __init__(
        self, joints: tuple[str, ...], cameras: Sequence[str], least_sharpness: float
    ) -> None:
        self.detectors = [ChangeDetector() for _ in cameras]
        self.diagnoses = [Diagnosis(joints, least_sharpness) for _ in cameras]
        self._cameras = cameras
        self._least_sharpness = least_sharpness

    @property
    def verified(self) -> bool:
        due = any(each.confirmations_due for each in self.detectors)
        return not (due or self.alarmed or self.fault)

    @property
    def alarmed(self) -> bool:
        return any(each.lasting for each in self.detectors)

    @property
    def fault(self) -> str:
        faults = zip(self._cameras, (each.fault for each in self.diagnoses), strict=True)
        several = len(self._cameras) > 1
        return "; ".join(f"{name}: " * several + fault for name, fault in faults if fault)

    @property
    def room_is_new(self) -> bool:
        return any(each.strict_for for each in self.detectors)

    @property
    def room_is_stale(self) -> bool:
        return any(each.room_is_stale for each in self.diagnoses)

    @property
    def is_calm(self) -> bool:
        return not (
            self.room_is_new or any(each.suspicion or each.surprise for each in self.detectors)
        )

    def register(
        self, prediction: Prediction, at_rest: bool, base_pose: Array | None
    ) -> Registration:
        camera = prediction.view.camera
        detector = self.detectors[camera]
        diagnosis = self.diagnoses[camera]
        has_driven = diagnosis.has_driven(base_pose)
        on_trial = at_rest and (self.room_is_new or has_driven)
        found = Registrar(prediction, self._least_sharpness, on_trial).register(at_rest)
        if at_rest and prediction.belief.calibrated:
            found = diagnosis.explain(prediction, found, base_pose)
            detector.note(prediction, found)
        return found

    def stated(self, belief: SphericalBelief) -> SphericalBelief:
        """With the doubts that the last pictures have raised."""
        for camera, each in enumerate(self.detectors):
            if each.surprise:
                belief = each.surprise.widening(belief, camera, each.repeated)
                known = Gaussian(belief.mean, belief.covariance)
                wider = with_uncertain_place(known, belief, self.diagnoses[camera].turn)
                belief = replace(belief, covariance=wider.covariance)
        return replace(belief, depths=NO_DEPTHS) if self.room_is_stale else belief

    def others_dispute(self, camera: int, trail: Array) -> bool:
        """Whether another camera's frame of that posture seems to be taken from another place."""
        return any(
            each.disputes(trail) for index, each in enumerate(self.diagnoses) if index != camera
        )
