"""A snapshot of the learner, which stays valid while the worker goes on learning."""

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
from learn_to_look.planning.limits import finite_limits


@dataclass(frozen=True)
class LearnerState:
    """What the learner knew at one moment. Two are equal if there is nothing new to publish."""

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
    def of(cls, learner: Learner, default_base_frame: str) -> LearnerState:
        """Takes a snapshot. The default base frame is for a learner without a URDF."""
        belief = learner.belief
        description = learner.description
        return cls(
            model=learner.model,
            base_frame=description.base_link if description else default_base_frame,
            limits=tuple(map(tuple, finite_limits(learner.limits).tolist())),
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
        """The key figures of the calibration, formatted for /diagnostics."""
        figures: dict[str, object] = {}
        if self.calibrated:
            miss_rad = planner_for(self.belief, self.limits).progress(self.coverage, 0.0).miss_rad
            figures["expected miss"] = f"{math.degrees(miss_rad):.2f} degrees"
        for index, camera in enumerate(self.cameras):
            name = "lens" if index == 0 else f"lens {index + 1}"
            width, height = camera.size
            width_deg, height_deg = self._field_of_view_deg(index)
            figures[name] = (
                f"focal length {camera.matrix[0, 0]:.1f} px,"
                f" view {width_deg:.0f} by {height_deg:.0f} degrees, frames of {width}x{height}"
            )
        return {**figures, "fixations": self.fixations, "lasting changes": self.changes}

    def _field_of_view_deg(self, camera: int) -> list[float]:
        """Returns the horizontal and the vertical angle between opposite edges of the picture."""
        belief = self.belief.of(camera)
        gaze = belief.expect(extend_trail(None, np.mean(self.limits, axis=1)))
        angles_deg = []
        for to_edge_px in np.diag(belief.size) / 2:
            one_side = belief.direction(gaze, belief.middle - to_edge_px)
            other_side = belief.direction(gaze, belief.middle + to_edge_px)
            angles_deg.append(math.degrees(math.acos(one_side @ other_side)))
        return angles_deg
