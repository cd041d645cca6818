"""A bag's depth images, each given to the frame that it was taken with."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.estimation.view import View
from learn_to_look.offline.bags.choices import Choices, as_named
from learn_to_look.offline.bags.contents import Contents

_AT_REST_S = 0.1  # between a frame and its depth: within the pause that a frame at rest lies in
_IN_MOTION_RAD = 0.003  # that the head may turn between the two


def topic_for(contents: Contents, choices: Choices, image_topic: str) -> str:
    """Returns the depth topic that goes with a camera, or "".

    Unless one is chosen, it is one with the pictures' frame_id, as drivers label aligned depth.
    """
    if choices.depth_topic:
        return as_named(choices.depth_topic, contents.depths, "depth topic")
    frame_id = contents.frame_ids[image_topic]
    if not frame_id:
        return ""
    aligned = [topic for topic, own in contents.depth_frame_ids.items() if own == frame_id]
    return min(aligned, default="")


def add_to(views: Mapping[int, View], contents: Contents, topic: str, image_topic: str) -> str:
    """Gives each view the depth image taken with it, and returns a note for the report.

    `views` are keyed by their frames' numbers in `image_topic`.
    """
    depths = contents.depths[topic]
    images = contents.images[image_topic]
    by_stamps = depths.is_stamped and images.is_stamped
    depth_times_s = depths.times_s(by_stamps)
    frame_times_s = images.times_s(by_stamps)
    view_by_depth_number = {}
    for number, view in views.items():
        gaps_s = np.abs(depth_times_s - frame_times_s[number])
        nearest = int(np.nanargmin(gaps_s))
        speed_rad_s = 0.0 if view.speeds is None else np.linalg.norm(view.speeds)
        if gaps_s[nearest] < _AT_REST_S and gaps_s[nearest] * speed_rad_s < _IN_MOTION_RAD:
            view_by_depth_number[nearest] = view
    for number, depth_m in contents.depth_images(topic, view_by_depth_number):
        view = view_by_depth_number[number]
        try:
            view.depth_m = shrink_depth(depth_m, view.size, view.picture.shape)
        except ValueError as error:
            return f"{topic} is not used: {error}."
    count = sum(view.depth_m is not None for view in views.values())
    return f"{count} frames have depth from {topic}."
