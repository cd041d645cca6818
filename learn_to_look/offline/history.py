"""How the learning went, fixation by fixation: what the paper's figures 5 and 6 are drawn from."""

from dataclasses import dataclass

from learn_to_look.estimation.results import Fixation, Panorama
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner

# Of 400 fixations, the paper shows the mosaic after 25, 50, 75, 100, 200 and at the end.
_MILESTONES = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 1 / 2)


@dataclass(frozen=True)
class Step:
    """One fixation, and the posterior mean after it."""

    fixation: Fixation
    alpha: Array


class History:
    """Notes every fixation of a run, and paints the mosaic at five points of its `length`."""

    def __init__(self, length: int) -> None:
        self.steps: list[Step] = []
        self.mosaics: dict[int, Panorama] = {}  # by the count of steps
        self._milestones = {round(share * length) for share in _MILESTONES}

    def note(self, learner: Learner, fixation: Fixation) -> None:
        """Call after each fixation."""
        self.steps.append(Step(fixation, learner.belief.mean))
        if len(self.steps) in self._milestones and learner.fixations:
            self.mosaics[len(self.steps)] = learner.panorama()


@dataclass(frozen=True)
class Run:
    """A learner with its history, and the names of the pictures it could not use, with why."""

    learner: Learner
    history: History
    unused: tuple[tuple[str, str], ...] = ()

    @property
    def fruitful(self) -> bool:
        """Whether anything is known of the head, which takes two pictures that match."""
        matched = any(step.fixation.gaze.registered for step in self.history.steps)
        return self.learner.calibrated or (matched and self.learner.fixations > 1)
