"""A hypothesis, for one camera's frames at another resolution of the same view."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.hypothesis import Hypothesis
from learn_to_look.estimation.view import View
from learn_to_look.geometry.lens import CENTRE, FOCAL, rescale

_Gaussian = TypeVar("_Gaussian", Prior, SphericalBelief)


def rescale_to(hypothesis: Hypothesis, view: View) -> float:
    """To the size of a view. Returns the factor."""
    head, room, camera = hypothesis.head, hypothesis.room, view.camera
    sizes, lens = head.belief.sizes.copy(), head.belief.layout.lenses[camera]
    scale, sizes[camera] = view.size[0] / sizes[camera, 0], view.size
    stretch = np.ones(len(head.belief.mean))
    stretch[lens[CENTRE]] = scale

    def scaled(gaussian: _Gaussian) -> _Gaussian:
        mean = gaussian.mean.copy()
        mean[lens[FOCAL]] += np.log(scale)
        mean[lens[CENTRE]] = rescale(mean[lens[CENTRE]], scale)
        covariance = gaussian.covariance * np.outer(stretch, stretch)
        return replace(gaussian, mean=mean, covariance=covariance)

    head.belief, head.prior = replace(scaled(head.belief), sizes=sizes), scaled(head.prior)
    hypothesis.ignorant = scaled(hypothesis.ignorant)
    for each in room.keyframes:
        own = scale if each.view.camera == camera else 1.0
        for index, link in enumerate(each.links):
            old, other = link.matches, scale if link.partner.view.camera == camera else 1.0
            pixels = rescale(old.pixels_a, other), rescale(old.pixels_b, own)
            each.links[index] = replace(
                link, matches=Matches(*pixels, old.axes, old.variances * own**2)
            )
        each.pose_by_parameters = each.pose_by_parameters / stretch
        each.linked_at_focal_px *= own
    for each in room.keyframes.of(camera):
        picture = cv2.resize(
            each.view.picture, view.picture.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        each.view = View(picture, view.size, each.view.mask, camera)
    return float(scale)
