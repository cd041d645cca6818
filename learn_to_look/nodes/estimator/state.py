"""What the learner knew at one moment. It stays good while the worker goes on learning."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Coverage
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.learner import Learner
from learn_to_look.planning import planner_for
from learn_to_look.planning.limits import one_turn


@dataclass(frozen=True)
class LearnerState:
    """Two are equal unless the other nodes should hear of the difference."""

    model: str
    base_frame: str
    limits: tuple[tuple[float, float], ...]  # finite, since a joint may have cables
    sizes: tuple[tuple[int, int], ...]  # of each camera's frames
    calibrated: bool
    verified: bool
    alarmed: bool
    fault: str
    unconfirmed: str
    disagreement: str
    mistake: str
    export_refusal: str
    marker_advice: str
    fixations: int
    changes: int
    status: str
    belief: Belief = field(compare=False)
    coverage: Coverage = field(compare=False)
    cameras: list[Camera] = field(compare=False)

    @classmethod
    def of(cls, learner: Learner, usual_base_frame: str) -> LearnerState:
        belief = learner.belief
        return cls(
            model=learner.model,
            base_frame=learner.description.base_link if learner.description else usual_base_frame,
            limits=tuple(map(tuple, one_turn(learner.limits).tolist())),
            sizes=tuple(belief.of(camera).size for camera in range(belief.camera_count)),
            calibrated=bool(learner.calibrated),
            verified=bool(learner.verified),
            alarmed=bool(learner.alarmed),
            fault=learner.fault,
            unconfirmed=learner.unconfirmed,
            disagreement=learner.disagreement,
            mistake=learner.mistake,
            export_refusal=learner.export_refusal,
            marker_advice=learner.marker_advice,
            fixations=learner.fixations,
            changes=learner.changes,
            status=learner.status,
            belief=belief,
            coverage=learner.coverage,
            cameras=learner.cameras if learner.calibrated else [],
        )

    @cached_property
    def figures(self) -> dict[str, object]:
        """For people, on /diagnostics."""
        figures: dict[str, object] = {}
        if self.calibrated:
            miss_rad = planner_for(self.belief, self.limits).progress(self.coverage, 0.0).miss_rad
            figures["expected miss"] = f"{math.degrees(miss_rad):.2f} degrees"
        for index, camera in enumerate(self.cameras):
            words = "focal length {:.1f} px, view {:.0f} by {:.0f} degrees, frames of {}x{}"
            name = f"lens {index + 1}" if index else "lens"
            figures[name] = words.format(camera.matrix[0, 0], *self._view_deg(index), *camera.size)
        return {**figures, "fixations": self.fixations, "lasting changes": self.changes}

    def _view_deg(self, camera: int) -> list[float]:
        """Between opposite edges of the picture."""
        belief = self.belief.of(camera)
        gaze = belief.expect(extend_trail(None, np.mean(self.limits, axis=1)))
        edges = [(belief.middle - half, belief.middle + half) for half in np.diag(belief.size) / 2]
        cosines = (belief.direction(gaze, a) @ belief.direction(gaze, b) for a, b in edges)
        return [math.degrees(math.acos(cosine)) for cosine in cosines]
