"""Teaching a learner on a simulated head, and marking it."""

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look import Learner
from learn_to_look.offline.simulation import trials
from learn_to_look.simulator import HEADS, Head


def small_head(room=None, seed=0, **changes):
    """Small frames are quick to render."""
    return Head(replace(HEADS["smart"], **{"size": (320, 240), **changes}), room, seed)


def teach(learner, head, fixations, goal="calibrate"):
    seen = []
    for _ in range(fixations):
        posture = learner.next_posture(goal)
        seen.append(learner.observe(head.look(posture), posture))
    return seen


def taught(head, fixations=16, **options):
    learner = Learner(limits=head.limits, **options)
    teach(learner, head, fixations)
    return learner


@dataclass
class Marks:
    ratio: float  # of the RMS miss to the floor's
    honest_share: float  # of the misses, within twice their sigma
    sigma_over_rms: float


def marks(learner, head, targets=20):
    rows = []
    for trial in trials(head, targets):
        learner.observe(trial.frame, trial.posture, learn=False)
        aim = learner.aim_at_pixel(*trial.pixel)
        rows.append((trial.miss_deg(aim.posture), trial.floor_deg, np.degrees(aim.sigma_rad)))
    misses, floors, sigmas = np.transpose(rows)
    rms = np.sqrt(np.mean(misses**2))
    return Marks(
        rms / np.sqrt(np.mean(floors**2)), np.mean(misses < 2 * sigmas), np.median(sigmas) / rms
    )
