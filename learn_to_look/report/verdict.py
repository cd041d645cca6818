"""How well the head aims, in plain words, and what to do if that is not well enough."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learn_to_look.description.readings import IN_DEGREES
from learn_to_look.learner import Learner
from learn_to_look.offline.history import Run
from learn_to_look.planning.limits import finite_limits
from learn_to_look.planning.planner import Progress
from learn_to_look.report.charts import STILL_SHARE

_GOOD_DEG = 0.5  # about a hundredth of a usual picture
_GOOD_MM = 5.0  # a gripper allows about that much
_POOR_DEG = 2.0  # no better than an uncalibrated URDF


@dataclass(frozen=True)
class Verdict:
    """A judgement of a run, as the report and the command print it.

    `tone` is good, fair or poor. `figures` maps labels to values with their units.
    """

    tone: str
    headline: str
    figures: dict[str, str]
    advice: list[str]

    def __str__(self) -> str:
        figures = (f"  {label}: {value}" for label, value in self.figures.items())
        return "\n".join([self.headline, *figures, *self.advice])


def judge(run: Run, misses_deg: Sequence[float] = ()) -> Verdict:
    """Returns the verdict on a run.

    Misses measured against a simulator's truth, if there are any, outweigh the expected one.
    """
    if run.learner.is_arm:
        return _judge_arm(run)
    return _judge_head(run, misses_deg)


def _judge_head(run: Run, misses_deg: Sequence[float]) -> Verdict:
    learner = run.learner
    progress = learner.progress()
    is_measured = len(misses_deg) > 0
    miss_deg = float(np.median(misses_deg) if is_measured else np.degrees(progress.miss_rad))
    if learner.calibrated and run.has_result:
        tone = _tone(miss_deg, has_reservation=bool(learner.caveat or learner.mistake))
        verb = "lands" if is_measured else "should land"
        headline = f"A look {verb} about {_angle(miss_deg)} from its target."
        if learner.caveat:
            headline += " The calibration is not finished."
        advice = _how_to_improve(learner, progress, miss_deg)
    else:
        tone, headline, advice = _not_calibrated(run, progress)

    if learner.mistake and run.has_result:
        advice.insert(0, _sentence(learner.mistake))
    elif learner.mistake or run.objection == IN_DEGREES:
        headline = "The set-up has a mistake."
        advice = [_sentence(learner.mistake or IN_DEGREES), "Fix that, and calibrate again."]
    figures = _head_figures(run, progress, misses_deg)
    return Verdict(tone, headline, figures, advice + _closing_remarks(run))


def _tone(miss_deg: float, has_reservation: bool) -> str:
    if miss_deg < _GOOD_DEG and not has_reservation:
        return "good"
    return "fair" if miss_deg < _POOR_DEG else "poor"


def _head_figures(run: Run, progress: Progress, misses_deg: Sequence[float]) -> dict[str, str]:
    learner = run.learner
    figures = {}
    if len(misses_deg) > 0:
        figures[f"Median of {len(misses_deg)} misses"] = _angle(float(np.median(misses_deg)))
    if learner.calibrated and run.has_result:
        figures["Expected miss"] = _angle(np.degrees(progress.miss_rad))
        figures["Noise floor"] = _angle(np.degrees(progress.floor_rad))
    if learner.camera is not None and run.has_result:
        figures["Focal length"] = f"{learner.camera.matrix[0, 0]:.1f} px"
    figures["Pictures used"] = str(learner.fixations if run.has_result or learner.mistake else 0)
    return figures


def _judge_arm(run: Run) -> Verdict:
    learner = run.learner
    if not run.has_result:
        return Verdict("poor", "The camera's mount is not known.", {}, [_sentence(run.refusal)])
    mount = learner.hand_eye()
    sigma_deg = np.degrees(mount.sigma_rad)
    sigma_mm = 1e3 * mount.sigma_m
    focal_px = learner.belief.focal_px
    figures = {
        "Error of the turn": _angle(sigma_deg),
        "Error of the place": f"{sigma_mm:.1f} mm",
        "Focal length": f"{focal_px:.1f} ± {focal_px * learner.belief.focal_sigma_share:.1f} px",
        "Pictures used": str(learner.fixations),
    }
    is_good = sigma_deg < _GOOD_DEG and sigma_mm < _GOOD_MM
    advice = [] if is_good else ["Wider turns, nearer to the scene, would bring that down."]
    advice += _closing_remarks(run)
    headline = f"The camera's mount is good to {_angle(sigma_deg)} and {sigma_mm:.1f} mm."
    return Verdict("good" if is_good else "fair", headline, figures, advice)


def _closing_remarks(run: Run) -> list[str]:
    remarks = []
    if run.learner.disagreement:
        remarks.append(_sentence(run.learner.disagreement))
    if run.unused:
        remarks.append(f"Pictures not used: {len(run.unused)}. The report ends with the reasons.")
    return remarks


def joint_names(run: Run) -> tuple[str, ...]:
    """Returns what the report calls the joints."""
    described = run.learner.description.joints if run.learner.description else ()
    return run.joints or described or ("the first joint", "the second joint")


def _how_to_improve(learner: Learner, progress: Progress, miss_deg: float) -> list[str]:
    if learner.model == "planar":
        return [
            "This is the paper's model, which takes a turning camera for a sliding picture. The"
            " spherical model aims much closer."
        ]
    if cause := learner.coverage.cause:
        return [f"Not all of that is noise. {_sentence(cause)}"]
    if miss_deg > 2 * np.degrees(progress.miss_rad):
        return [
            "That is worse than the head expects of itself. Check that the camera and the servo"
            " horns are tight, and calibrate again in a still room."
        ]
    if not progress.done:
        return [
            "More pictures would make that figure and the lens more certain, above all where the"
            " map of the expected miss is darkest."
        ]
    return [
        "That is near the noise floor, which the servos' scatter and the lens's parallax set, so"
        " more pictures will help little. To land closer, give a look a tolerance, within"
        " which it corrects itself."
    ]


def _not_calibrated(run: Run, progress: Progress) -> tuple[str, str, list[str]]:
    """Returns the tone, the headline and the advice for a head that cannot aim."""
    travel = np.ptp(finite_limits(run.learner.limits), axis=1)
    if run.has_result and travel.min() < STILL_SHARE * travel.max():
        still = joint_names(run)[travel.argmin()]
        advice = f"To calibrate the aim too, add pictures in which {still} has moved."
        return "fair", "The lens and one axis are learned; the other axis never moved.", [advice]
    coverage = run.learner.coverage
    cause = progress.obstacle or coverage.cause or coverage.problem
    if not cause and len(run.unused) > run.learner.fixations:
        commonest = statistics.mode(reason for _, reason in run.unused)
        cause = f"the commonest cause is that {commonest}"
    causes = [_sentence(text) for text in (run.refusal, cause) if text]
    advice = (
        "Give it more pictures of a lit, still scene with detail in it. Move every joint, in"
        " steps of half a picture or less."
    )
    return "poor", "This head cannot aim yet.", [*causes, advice]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _angle(degrees: float) -> str:
    return f"{degrees:.2f}°" if degrees < 2 else f"{degrees:.1f}°"
