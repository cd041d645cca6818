"""Teaching a learner on a simulated head, and marking it."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look import Learner
from learn_to_look.offline.simulation import frames_for, trials
from learn_to_look.simulator import FURNITURE, HEADS, Head, Room

# A test must hold on any seed. To try others: SEED_SHIFT=100 make test
SHIFT = int(os.environ.get("SEED_SHIFT", "0"))


def small_head(room=None, seed=0, **changes):
    """Small frames are quick to render."""
    return Head(replace(HEADS["smart"], **{"size": (320, 240), **changes}), room, seed + SHIFT)


def look(learner, head, posture, learn=True):
    return learner.observe(frames_for(learner, head, posture), posture, learn)


def teach(learner, head, fixations, goal="calibrate"):
    seen = []
    for _ in range(fixations):
        posture = learner.next_posture(goal)
        seen.append(look(learner, head, posture))
    return seen


def taught(head, fixations=16, seed=0, **options):
    learner = Learner(limits=head.limits, seed=seed + SHIFT, **options)
    teach(learner, head, fixations)
    return learner


def described(fixations, name="service", seed=0, **changes):
    """A learner that has a robot's URDF, and that robot in a furnished room."""
    spec = replace(HEADS[name], **{"size": (320, 240), **changes})
    head = Head(spec, Room(furniture=FURNITURE), seed + SHIFT)
    learner = Learner.from_urdf(
        head.urdf(), head.chain.joints, head.chain.cameras, seed=seed + SHIFT
    )
    teach(learner, head, fixations)
    return learner, head


def finish(learner, look):
    """Teaches until it is done or gives up. `look` moves the head, and gives the frame."""
    while not ((progress := learner.progress()).done or progress.obstacle):
        assert learner.coverage.frames < 100
        posture = learner.next_posture()
        learner.observe(look(posture), posture)
    return learner


def show_points(learner, head, count, patient=False):
    """A gripper at known places. Returns the last answer; `patient` goes on after a refusal."""
    rng, answer = np.random.default_rng(1), ""
    for depth_m in np.linspace(0.4, 0.9, count):
        posture, pixel = (
            rng.uniform((-0.8, -0.3), (0.8, 0.5)),
            rng.uniform(0.1, 0.9, 2) * learner.size,
        )
        learner.observe(head.look(posture), posture, learn=False)
        with suppress(*[ValueError] * patient):
            answer = learner.observe_point(*pixel, head.point_at_pixel(pixel, depth_m=depth_m))
    return answer


def focal_error(learner, head):
    """As a share, and in stated sigmas."""
    focal = next(each for each in learner.summary() if each.name == "focal length")
    error = focal.value - head.lens.focal_px
    return abs(error) / focal.value, abs(error) / focal.sigma


def point_misses(learner, head):
    """Of looks at points of the base frame: in degrees, and in stated sigmas."""
    rows = []
    for point in [(0.6, 0.2, 1.2), (0.7, -0.3, 1.4), (2.0, 1.0, 0.8), (1.2, -0.9, 1.5)]:
        aim = learner.aim_at_point(point)
        learner.observe(head.look(aim.posture), aim.posture, learn=False)
        rows.append((head.miss_deg(point), np.radians(head.miss_deg(point)) / aim.sigma_rad))
    return np.transpose(rows)


@dataclass
class Marks:
    ratio: float  # of the RMS miss to the floor's
    honest_share: float  # of the misses, within twice their sigma
    sigma_over_rms: float
    median_ratio: float


def marks(learner, head, targets=20):
    rows = []
    for trial in trials(head, targets):
        learner.observe(trial.frame, trial.posture, learn=False)
        aim = learner.aim_at_pixel(*trial.pixel)
        rows.append((trial.miss_deg(aim.posture), trial.floor_deg, np.degrees(aim.sigma_rad)))
    misses, floors, sigmas = np.transpose(rows)
    rms = np.sqrt(np.mean(misses**2))
    ratio, honest_share = rms / np.sqrt(np.mean(floors**2)), np.mean(misses < 2 * sigmas)
    return Marks(
        ratio, honest_share, np.median(sigmas) / rms, np.median(misses) / np.median(floors)
    )
