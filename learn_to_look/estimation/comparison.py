"""Comparing the lens that a camera's driver states with the one learned from the pictures."""

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.lens import CENTRE, FOCAL, RADIAL, Lens

# Two sound calibrations of one lens agree within these shares of the focal length:
_SAME_FOCAL = 0.02
_SAME_CENTRE = 0.03
_SAME_DISTORTION = 0.015

_SIGNIFICANT_SIGMAS = 3.0  # a difference must also exceed this many sigmas of the learned lens
_STATED = "the camera's own calibration"


def disagreement(stated: Camera, belief: SphericalBelief) -> str:
    """Returns a sentence on the first way in which the two lenses differ, or "" if they agree."""
    if tuple(stated.size) != belief.size:
        width, height = belief.size
        return f"{_STATED} is for frames of {stated.size[0]}x{stated.size[1]}, not {width}x{height}"
    stated_lens = stated.lens
    learned = belief.lens
    sigmas = belief.sigmas[belief.lens_entries]

    allowed = max(_SAME_FOCAL, _SIGNIFICANT_SIGMAS * sigmas[FOCAL])
    if np.abs(np.log(np.divide(stated_lens.focals_px, learned.focals_px))).max() > allowed:
        return _sentence("focal lengths", np.diag(stated.matrix)[:2], np.array(learned.focals_px))

    stated_centre = stated_lens.parameters[CENTRE]
    learned_centre = learned.parameters[CENTRE]
    allowed_px = np.maximum(_SAME_CENTRE * learned.focal_px, _SIGNIFICANT_SIGMAS * sigmas[CENTRE])
    if (np.abs(stated_centre - learned_centre) > allowed_px).any():
        return _sentence("a centre", stated_centre, learned_centre)

    apart_px, sigma_px = _distortion_difference(stated_lens, belief)
    if apart_px > max(_SAME_DISTORTION * learned.focal_px, _SIGNIFICANT_SIGMAS * sigma_px):
        return f"{_STATED} has a distortion that is {apart_px:.0f} px off at the picture's edges"
    return ""


def _sentence(what: str, stated_px: Array, learned_px: Array) -> str:
    return (
        f"{_STATED} has {what} of {stated_px[0]:.0f} and {stated_px[1]:.0f} px, but the pictures"
        f" show {learned_px[0]:.0f} and {learned_px[1]:.0f}"
    )


def _distortion_difference(stated: Lens, belief: SphericalBelief) -> tuple[float, float]:
    """Returns how far the distortions alone differ, and the learned one's sigma, in pixels.

    Both are taken at the middles of the picture's left and right edges.
    """
    learned = belief.lens
    parameters = stated.parameters.copy()
    parameters[: CENTRE.stop] = learned.parameters[: CENTRE.stop]
    edges = learned.middle + np.outer([-0.5, 0.5], (belief.size[0], 0))
    rays = learned.rays(edges)
    apart_px = np.abs(replace(stated, parameters=parameters).project(rays) - edges).max()
    jacobian = learned.jacobians(rays)[0][0, 0, RADIAL]
    radial = belief.lens_entries[RADIAL]
    sigma_px = np.sqrt(jacobian @ belief.covariance[np.ix_(radial, radial)] @ jacobian)
    return float(apart_px), float(sigma_px)
