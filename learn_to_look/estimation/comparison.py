"""A lens that a camera's driver states, against the one that the pictures gave."""

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.cameras import Camera
from learn_to_look.geometry.lens import CENTRE, FOCAL, RADIAL

# Two sound calibrations of one lens agree within these shares of the focal length:
_SAME_FOCAL, _SAME_CENTRE, _SAME_DISTORTION = 0.02, 0.03, 0.015
_CLEAR_SIGMAS = 3.0  # of the learned lens, which must be that sure of a difference
_OWN = "the camera's own calibration"


def disagreement(stated: Camera, belief: SphericalBelief) -> str:
    """A sentence, or nothing if they agree."""
    if tuple(stated.size) != belief.size:
        return _OWN + " is for frames of {}x{}, not {}x{}".format(*stated.size, *belief.size)
    theirs = stated.lens
    ours = belief.lens
    sigmas = belief.sigmas[belief.lens_entries]
    focal_px = ours.focal_px
    words = _OWN + " has {} of {:.0f} and {:.0f} px, but the pictures show"
    words += " {:.0f} and {:.0f}"
    allowed = max(_SAME_FOCAL, _CLEAR_SIGMAS * sigmas[FOCAL])
    if np.abs(np.log(np.divide(theirs.focals_px, ours.focals_px))).max() > allowed:
        return words.format("focal lengths", *np.diag(stated.matrix)[:2], *ours.focals_px)
    centres = theirs.parameters[CENTRE], ours.parameters[CENTRE]
    allowed_px = np.maximum(_SAME_CENTRE * focal_px, _CLEAR_SIGMAS * sigmas[CENTRE])
    if (np.abs(centres[0] - centres[1]) > allowed_px).any():
        return words.format("a centre", *centres[0], *centres[1])

    # Its distortion alone, at the middles of the picture's left and right edges:
    parameters = theirs.parameters.copy()
    parameters[: CENTRE.stop] = ours.parameters[: CENTRE.stop]
    edges = ours.middle + np.outer([-0.5, 0.5], (belief.size[0], 0))
    rays = ours.rays(edges)
    apart_px = np.abs(replace(theirs, parameters=parameters).project(rays) - edges).max()
    by_terms = ours.jacobians(rays)[0][0, 0, RADIAL]
    terms = belief.lens_entries[RADIAL]
    sigma_px = np.sqrt(by_terms @ belief.covariance[np.ix_(terms, terms)] @ by_terms)
    if apart_px > max(_SAME_DISTORTION * focal_px, _CLEAR_SIGMAS * sigma_px):
        return f"{_OWN} has a distortion that is {apart_px:.0f} px off at the picture's edges"
    return ""
