"""How well the head aims, in plain words, and what to do if that is not well enough."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learn_to_look.history import Run

_NEAR_THE_FLOOR = 1.5
_GOOD_DEG = 0.5
_POOR_DEG = 2.0


@dataclass(frozen=True)
class Verdict:
    """`tone` is good, fair or poor. `figures` maps labels to values with their units."""

    tone: str
    headline: str
    figures: dict[str, str]
    advice: list[str]

    def __str__(self) -> str:
        figures = (f"  {label}: {value}" for label, value in self.figures.items())
        return "\n".join([self.headline, *figures, *self.advice])


def judge(run: Run, misses_deg: Sequence[float] = ()) -> Verdict:
    """Misses measured against a simulator's truth, if there are any, outweigh the expected one."""
    learner, progress = run.learner, run.learner.progress()
    expected_deg, floor_deg = np.degrees([progress.miss_rad, progress.floor_rad])
    miss_deg = float(np.median(misses_deg)) if len(misses_deg) else expected_deg
    figures = {}
    if len(misses_deg):
        figures[f"Median miss of {len(misses_deg)} looks"] = _angle(miss_deg)
    if learner.calibrated:
        figures["Expected miss (RMS)"] = _angle(expected_deg)
        figures["Of that, the servos' scatter"] = _angle(floor_deg)
    if learner.camera is not None and learner.fixations > 1:
        figures["Focal length"] = f"{learner.camera.matrix[0, 0]:.1f} px"
    figures["Pictures learned from"] = str(learner.fixations)

    advice = _advice(run, miss_deg, expected_deg > _NEAR_THE_FLOOR * floor_deg)
    if not learner.calibrated:
        return Verdict("poor", "This head cannot aim yet.", figures, advice)
    tone = "good" if miss_deg < _GOOD_DEG else "fair" if miss_deg < _POOR_DEG else "poor"
    verb = "lands" if len(misses_deg) else "should land"
    headline = f"A look {verb} about {_angle(miss_deg)} from its target."
    return Verdict(tone, headline, figures, advice)


def _advice(run: Run, miss_deg: float, can_improve: bool) -> list[str]:
    learner, advice = run.learner, []
    if not learner.calibrated:
        advice.append(_sentence(learner.progress().obstacle or learner.status))
        advice.append(
            "Give it more pictures of a lit, still scene with detail in it. Move both servos, in"
            " steps of half a picture or less."
        )
    elif learner.model == "planar":
        advice.append(
            "This is the paper's model, which takes a turning camera for a sliding picture."
            " The spherical model aims much closer."
        )
    elif can_improve:
        advice.append(
            "More pictures would bring that down, above all where the map of the expected miss"
            " is darkest."
        )
    else:
        advice.append(
            "That is about as close as these servos allow in one move, so more pictures will not"
            " help. To land closer, allow look_at corrective moves."
        )
    if run.unused:
        advice.append(f"Pictures not used: {len(run.unused)}. The report gives the reasons.")
    return advice


def _angle(degrees: float) -> str:
    return f"{degrees:.2f}°" if degrees < 2 else f"{degrees:.1f}°"


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."
