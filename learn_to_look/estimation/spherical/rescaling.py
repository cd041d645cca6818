"""A stay, for one camera's frames at another resolution of the same view."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.view import View
from learn_to_look.geometry.lens import CENTRE, FOCAL, rescale


def rescale_to(stay: Stay, view: View) -> float:
    """To the size of a view. Returns the factor."""
    belief = stay.belief
    prior = stay.prior
    room = stay.room
    camera = view.camera
    sizes = belief.sizes.copy()
    lens = belief.layout.lenses[camera]
    scale = view.size[0] / sizes[camera, 0]
    sizes[camera] = view.size
    stretch = np.ones(len(belief.mean))
    stretch[lens[CENTRE]] = scale

    def scaled(gaussian: Gaussian) -> Gaussian:
        mean = gaussian.mean.copy()
        mean[lens[FOCAL]] += np.log(scale)
        mean[lens[CENTRE]] = rescale(mean[lens[CENTRE]], scale)
        return Gaussian(mean, gaussian.covariance * np.outer(stretch, stretch))

    posterior = scaled(Gaussian(belief.mean, belief.covariance))
    belief = replace(belief, depth_uncertainty=np.zeros(1))  # it was in the old pixels
    stay.belief = replace(belief, mean=posterior.mean, covariance=posterior.covariance, sizes=sizes)
    learned = scaled(prior.learned) if prior.learned else None
    stay.prior = replace(prior, stated=scaled(prior.stated), learned=learned)
    stay.reconsider()
    for each in room.keyframes:
        own = scale if each.view.camera == camera else 1.0
        for index, link in enumerate(each.links):
            matches = link.matches
            other = scale if link.partner.view.camera == camera else 1.0
            pixels = rescale(matches.pixels_a, other), rescale(matches.pixels_b, own)
            each.links[index] = replace(
                link, matches=Matches(*pixels, matches.axes, matches.variances * own**2)
            )
        each.pose_by_parameters = each.pose_by_parameters / stretch
        each.linked_at_focal_px *= own
    for each in room.keyframes.of(camera):
        picture = cv2.resize(
            each.view.picture, view.picture.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        old = each.view
        each.view = View(picture, view.size, old.mask, camera, old.speeds)
        if old.depth_m is not None:
            each.view.depth_m = shrink_depth(old.depth_m, view.size, picture.shape)
    return float(scale)
