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
        """Whether pictures have confirmed the calibration, with no alarm or fault since."""
        due = any(detector.confirmations_due for detector in self.detectors)
        return not (due or self.alarmed or self.fault)

    @property
    def alarmed(self) -> bool:
        """Whether any camera's pictures keep contradicting the calibration."""
        return any(detector.lasting for detector in self.detectors)

    @property
    def fault(self) -> str:
        faults = []
        for name, diagnosis in zip(self._cameras, self.diagnoses, strict=True):
            if diagnosis.fault:
                prefix = f"{name}: " if len(self._cameras) > 1 else ""
                faults.append(prefix + diagnosis.fault)
        return "; ".join(faults)

    @property
    def room_is_new(self) -> bool:
        return any(detector.strict_for for detector in self.detectors)

    @property
    def room_is_stale(self) -> bool:
        return any(diagnosis.room_is_stale for diagnosis in self.diagnoses)

    @property
    def is_calm(self) -> bool:
        """Whether no surprise is pending, and the room is no longer new."""
        return not (
            self.room_is_new
            or any(detector.suspicion or detector.surprise for detector in self.detectors)
        )

    def register(
        self, prediction: Prediction, at_rest: bool, base_pose: Array | None
    ) -> Registration:
        """Registers a picture and, if a calibrated head took it at rest, checks it for changes."""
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

    def entered_room(self, base_pose: Array | None) -> None:
        for diagnosis in self.diagnoses:
            diagnosis.entered_room(base_pose)

    def widened(self, belief: SphericalBelief) -> SphericalBelief:
        """Returns the belief with the uncertainty that the last pictures' surprises add."""
        for camera, detector in enumerate(self.detectors):
            if detector.surprise:
                belief = detector.surprise.widened(belief, camera, detector.repeated)
                known = Gaussian(belief.mean, belief.covariance)
                wider = with_uncertain_place(known, belief, self.diagnoses[camera].turn)
                belief = replace(belief, covariance=wider.covariance)
        return replace(belief, depths=NO_DEPTHS) if self.room_is_stale else belief

    def others_dispute(self, camera: int, trail: Array) -> bool:
        """Returns whether another camera's frame of that trail seems taken from another place."""
        return any(
            diagnosis.disputes(trail)
            for index, diagnosis in enumerate(self.diagnoses)
            if index != camera
        )
