"""Joining the matches of pairs into tracks: one landmark each, seen in many keyframes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe, Pair
from learn_to_look.estimation.spherical.graph.factors.tracks import Tracks
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens

FITTED_SHARE = 0.003  # of the width: how near a match lies once both its keyframes are fitted

_UNFITTED_SHARE = 0.04  # where only the motors place one, or a fit has gone astray
_MOST_TRACKS = 1200  # the longest; more would add time, and hardly any accuracy


def tracks_of(keyframes: Sequence[ArmKeyframe], pairs: Sequence[Pair], lens: Lens) -> Tracks:
    """Returns the tracks that agree with the keyframes' present poses."""
    # The features of all keyframes are numbered in one row, and these arrays follow that order.
    counts = [len(keyframe.features) for keyframe in keyframes]
    keyframe_of = np.repeat(np.arange(len(keyframes)), counts)
    track_of = _track_labels(keyframes, pairs, lens)
    chosen = _features_of_longest(track_of, keyframe_of, len(keyframes))
    return Tracks(
        landmark=np.unique(track_of[chosen], return_inverse=True)[1],
        keyframe=keyframe_of[chosen],
        feature=np.concatenate([np.arange(count) for count in counts])[chosen],
        pixels=np.concatenate([keyframe.features.pixels for keyframe in keyframes])[chosen],
        blurs=np.concatenate([keyframe.features.blurs for keyframe in keyframes])[chosen],
    )


def _track_labels(keyframes: Sequence[ArmKeyframe], pairs: Sequence[Pair], lens: Lens) -> Array:
    """Returns a label for each feature of each keyframe, which matched features share."""
    starts = {}
    total = 0
    for keyframe in keyframes:
        starts[keyframe] = total
        total += len(keyframe.features)
    edges = [np.add(_inliers(pair, lens), (starts[pair.a], starts[pair.b])) for pair in pairs]
    in_a, in_b = np.concatenate([np.zeros((0, 2), int), *edges]).T
    graph = coo_matrix((np.ones(len(in_a)), (in_a, in_b)), (total, total))
    _, labels = connected_components(graph, directed=False)
    return np.asarray(labels)


def _features_of_longest(track_of: Array, keyframe_of: Array, keyframe_count: int) -> Array:
    """Returns the indices of the features in the longest tracks, sorted by their track."""
    lengths = np.bincount(track_of)
    # A track that is in one keyframe twice has joined two landmarks.
    sightings = np.unique(track_of * keyframe_count + keyframe_of)
    distinct_keyframes = np.bincount(sightings // keyframe_count)
    lengths[distinct_keyframes < lengths] = 0
    longest = np.argsort(-lengths, kind="stable")[:_MOST_TRACKS]
    chosen = np.flatnonzero(np.isin(track_of, longest[lengths[longest] > 1]))
    return np.asarray(chosen[np.argsort(track_of[chosen], kind="stable")])


def _inliers(pair: Pair, lens: Lens) -> Array:
    """Returns the rows of a pair that agree with its keyframes' poses.

    Rough poses admit only the witnesses, within a wide margin. Well-fitted ones have a narrow
    margin, and also admit a look-alike if it is the only match of its features within that.
    """
    rows = pair.rows[pair.is_free]
    is_clear = pair.is_clear[pair.is_free]
    poses = np.array([pair.a.T_world_camera, pair.b.T_world_camera])
    misses = pair.misses_px(rows, lens, poses) / max(lens.size)
    is_inlier = misses < FITTED_SHARE
    is_fitted = pair.holds and pair.a.is_fitted and pair.b.is_fitted
    if not is_fitted or is_inlier[is_clear].mean() < 1 / 2:
        return np.asarray(rows[is_clear & (misses < _UNFITTED_SHARE)])
    rows = rows[is_inlier]
    is_clear = is_clear[is_inlier]
    uses_in_a, uses_in_b = (np.bincount(features)[features] for features in rows.T)
    return np.asarray(rows[is_clear | ((uses_in_a == 1) & (uses_in_b == 1))])
