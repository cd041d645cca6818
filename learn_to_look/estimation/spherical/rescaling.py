"""Rescaling a stay, when one camera's frames change their resolution but not their view."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.view import View
from learn_to_look.geometry.lens import CENTRE, FOCAL, rescale


def rescale_to(stay: Stay, view: View) -> float:
    """Rescales a stay in place to the size of a view, and returns the factor."""
    belief = stay.belief
    prior = stay.prior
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
    for keyframe in stay.room.keyframes:
        _rescale_links(keyframe, camera, scale)
        keyframe.pose_by_parameters = keyframe.pose_by_parameters / stretch
    for keyframe in stay.room.keyframes.of(camera):
        keyframe.view = _resized(keyframe.view, like=view)
    return float(scale)


def _rescale_links(keyframe: Keyframe, camera: int, scale: float) -> None:
    """Rescales those pixels of a keyframe's links that belong to `camera`."""
    own_scale = scale if keyframe.view.camera == camera else 1.0
    for index, link in enumerate(keyframe.links):
        old = link.matches
        partner_scale = scale if link.partner.view.camera == camera else 1.0
        matches = Matches(
            rescale(old.pixels_a, partner_scale),
            rescale(old.pixels_b, own_scale),
            old.axes,
            old.variances * own_scale**2,
        )
        keyframe.links[index] = replace(link, matches=matches)
    keyframe.linked_at_focal_px *= own_scale


def _resized(old: View, like: View) -> View:
    height, width = like.picture.shape[:2]
    picture = cv2.resize(old.picture, (width, height), interpolation=cv2.INTER_AREA)
    view = View(picture, like.size, old.mask, like.camera, old.speeds)
    if old.depth_m is not None:
        view.depth_m = shrink_depth(old.depth_m, like.size, picture.shape)
    return view
