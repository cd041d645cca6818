"""Whether the lens of a head without a URDF lies straight ahead of the pivot.

Such an offset passes for a longer focal length, and shows only in how near things stray from far
ones. People who walk about stray too, so the first links may mislead, and later ones decide again.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.head.fit import SUSPECT_MISFIT, Fit
from learn_to_look.estimation.spherical.head.prior import USUAL_FORWARD_OFFSET

_SOME, _MOST, _NEARLY_ALL = 0.25, 0.75, 0.95  # shares of the links
_NO_MISFIT = SUSPECT_MISFIT / 2
_NEAR_AND_FAR = 1.6  # times as far: depths that differ less may be people who moved


def is_doubted(fit: Fit) -> bool:
    """Whether such an offset has been guessed, and yet leaves some links unexplained."""
    is_guessed = _is_open(fit) and fit.prior.mean[fit.belief.layout.forward_offset]
    return bool(is_guessed and fit.misfit(_NEARLY_ALL) > _NO_MISFIT)


def reconsidered(fit: Fit) -> Fit:
    """The fit with such an offset or without one, whichever the links ask for.

    Depths explain most of how people move too, but not all, and seldom in most links.
    """
    if is_doubted(fit) and not _has_near_and_far(fit):
        plain = _with_offset(fit, 0.0)
        return plain if plain.misfit(_MOST) < SUSPECT_MISFIT else fit
    if not (fit.suspect and (ahead := _with_usual_offset(fit)) and ahead.beats(fit)):
        return fit
    in_most = fit.misfit(_SOME) > _NO_MISFIT > ahead.misfit(_MOST)
    by_depths = _has_near_and_far(ahead) and ahead.misfit(_NEARLY_ALL) < 2 * SUSPECT_MISFIT
    return ahead if in_most or by_depths else fit


def explaining_parallax(fit: Fit) -> Fit | None:
    """For a fit whose newest picture shows parallax: one with an offset, if that leaves none."""
    ahead = _with_usual_offset(fit)
    return ahead if ahead and ahead.misfit(1.0) < _NO_MISFIT else None


def _is_open(fit: Fit) -> bool:
    belief = fit.belief
    is_adaptable = fit.prior.adaptable[belief.layout.forward_offset]
    return bool(belief.calibrated and not belief.metric and is_adaptable)


def _with_usual_offset(fit: Fit) -> Fit | None:
    """None if it has about as much already, or if the offset is not to be guessed."""
    if not _is_open(fit) or fit.belief.lens.offset[2] > USUAL_FORWARD_OFFSET / 2:
        return None
    return _with_offset(fit, USUAL_FORWARD_OFFSET / fit.belief.inverse_depth)


def _with_offset(fit: Fit, offset_m: float) -> Fit:
    mean, prior_mean = fit.belief.mean.copy(), fit.prior.mean.copy()
    forward = fit.belief.layout.forward_offset
    mean[forward] = prior_mean[forward] = offset_m
    belief, prior = replace(fit.belief, mean=mean), replace(fit.prior, mean=prior_mean)
    return Fit(belief, prior, fit.keyframes).settled()


def _has_near_and_far(fit: Fit) -> bool:
    distances = np.linalg.norm(fit.belief.depths[:, :3], axis=1)
    near, far = np.quantile(distances, (0.1, 0.9)) if len(distances) else (1, 1)
    return bool(far > _NEAR_AND_FAR * near)
