"""Why a calibration does not come about, or what a finished one fails to explain."""

from __future__ import annotations

from collections import deque
from itertools import pairwise

import cv2
import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.matching.registrar import Registration
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log

_FRAMES = 40  # that are remembered
_ENOUGH_FRAMES = 12  # to name a cause
_FINE_PX = 1.5  # of the picture: the sigma of what counts as fine detail
_SAME_DETAIL = 0.25  # the correlation of two views' fine detail; unrelated ones stay under 0.05
_SAME_VIEW = 0.95  # the correlation of their coarse pictures
_LONGEST_LAG = 6  # frames; drivers queue up to four or five
_ENOUGH_TURNS = 10
_STANDS_OUT = 3.0  # every other lag leaves so many times the squared turns that the right one does
ERRATIC_RAD = np.radians(1)  # more noise than any servo that works
_GREAT_MISFIT = 0.004  # a pixel of VGA over a usual move
_KEYFRAMES_TO_CORRELATE = 12
_CHANCE_SIGMAS = 3.0
_MOST_CORRELATION = 0.95
_BEYOND_A_TICK_RAD = np.radians(1)  # nearer set-points share their rounding
_NOTABLE_ERROR_RAD = np.radians(0.15)  # the links' own errors, which are correlated, are far less


class Symptoms:
    """The pictures that one camera takes until the head is calibrated, and the faults they show."""

    def __init__(self) -> None:
        self._views: deque[View] = deque(maxlen=_FRAMES)
        self._postures: list[Array] = []
        # The numbers of two pictures, and the rotation vector between them:
        self._turns: deque[tuple[int, int, Array]] = deque(maxlen=_FRAMES)

    def note(self, view: View, posture: Array, found: Registration) -> None:
        oldest = len(self._postures) - len(self._views)
        for alignment in found.alignments:
            partner = alignment.link.partner
            if partner.view in self._views:
                turn = log(partner.R_world_camera.T @ alignment.R_world_camera)
                partner_number = oldest + self._views.index(partner.view)
                self._turns.append((partner_number, len(self._postures), turn))
        self._views.append(view)
        self._postures.append(posture)

    def cause(self, belief: SphericalBelief) -> str:
        """Returns what is wrong with the camera, or "" if the pictures show nothing."""
        if len(self._views) < _ENOUGH_FRAMES:
            return ""
        pairs = list(pairwise(list(self._views)[-_ENOUGH_FRAMES // 2 :]))
        if all(np.array_equal(a.picture, b.picture) for a, b in pairs):
            return "the camera is frozen: it sends one and the same picture"
        fine, coarse = np.median([_likeness(*pair) for pair in pairs], 0)
        if fine > _SAME_DETAIL and coarse < _SAME_VIEW:
            return (
                "a pattern stays fixed in the picture while the view moves: turn off a depth"
                " camera's projector, clean the lens, or mask what covers it"
            )
        if lag := self._lag():
            return (
                f"the camera's pictures are {lag} moves late: its driver hands over old frames."
                " Shorten its queue, or read and drop that many frames after each move"
            )
        if belief.noise_variances.max() > ERRATIC_RAD**2:
            return (
                "the pictures move, but not as the head was commanded to: check that the camera is"
                " firmly mounted, that its frames are new, and that the robot stands still"
            )
        return ""

    def _lag(self) -> int:
        """Returns by how many pictures the measured turns lag behind the set-points.

        Late pictures spoil the lens that measures the turns, so even the right lag fits roughly.
        """
        rows = [row for row in self._turns if row[0] >= 0]
        if len(rows) < _ENOUGH_TURNS:
            return 0
        starts, ends, turns = map(np.array, zip(*rows, strict=True))
        postures = np.array(self._postures)
        costs = []
        for lag in range(_LONGEST_LAG + 1):
            moves = postures[(ends - lag).clip(0)] - postures[(starts - lag).clip(0)]
            axes = np.linalg.lstsq(moves, turns, rcond=None)[0]
            costs.append(((turns - moves @ axes) ** 2).sum())
        best, second = np.argsort(costs)[:2].tolist()
        return int(best) if _STANDS_OUT * costs[best] < costs[second] else 0


def error_correlations(errors: Array, poses: Array, angles_rad: Array) -> Array:
    """Returns the correlation of the motors' errors between neighbours, and between moves.

    Neighbours are keyframes that are near by their gaze or by one joint; the second number is for
    successive keyframes. Pure noise has neither, and a correlation within chance is given as 0.
    """
    count = len(errors)
    squares = (errors**2).sum()
    if count < _KEYFRAMES_TO_CORRELATE or squares < count * _NOTABLE_ERROR_RAD**2:
        return np.zeros(2)
    apart2 = 2 - 2 * poses[..., 2] @ poses[..., 2].T + np.diag(np.full(count, np.inf))
    products = errors @ errors.T
    spread = errors.T @ errors / count

    def correlation(pairs: Array) -> float:
        pairs = pairs + pairs.T
        total = (pairs * products).sum()
        chance = np.sqrt(2 * (pairs**2).sum() * (spread**2).sum())
        if total <= _CHANCE_SIGMAS * chance:
            return 0.0
        return min(float(total / pairs.sum() / np.trace(spread)), _MOST_CORRELATION)

    by_joints = np.abs(angles_rad[:, None] - angles_rad).T
    by_joints[by_joints < _BEYOND_A_TICK_RAD] = np.inf
    nearest = [
        np.eye(count)[distances.argmin(1)]
        for distances in (apart2, *by_joints)
        if np.isfinite(distances.min(1)).all()
    ]
    around = np.exp(-apart2 / (2 * np.median(apart2.min(1)) + 1e-9))
    by_posture = max(correlation(pairs) for pairs in (*nearest, around))
    by_time = correlation(np.eye(count, k=1))
    return np.array([by_posture, by_time])


def unexplained(belief: SphericalBelief) -> str:
    """Returns the likely cause of structure in the fit's residuals, or "" if there is none."""
    by_posture, by_time = belief.error_correlations
    if by_time > by_posture:
        return "the gaze drifts as time goes on: the base may creep, or a mount or a horn slip"
    if by_posture:
        return (
            "the gaze is off by an amount that depends on the posture: a linkage, a bracket that"
            " flexes, or cables that pull"
        )
    if belief.misfit > _GREAT_MISFIT:
        return "the lens model does not fit the pictures: an odd lens, or things very near to it"
    return ""


def _likeness(a: View, b: View) -> tuple[float, float]:
    """Returns the correlations of two pictures' fine detail, and of their coarsest levels."""
    return _correlation(_fine_detail(a), _fine_detail(b)), _correlation(a.levels[-1], b.levels[-1])


def _fine_detail(view: View) -> Array:
    finest = view.levels[0]
    detail = finest - cv2.GaussianBlur(finest, (0, 0), _FINE_PX)
    return np.asarray(detail * view.visible(finest.shape))


def _correlation(a: Array, b: Array) -> float:
    return float(cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED)[0, 0])
