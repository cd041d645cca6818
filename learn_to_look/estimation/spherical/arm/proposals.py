"""What is known of an arm before its pictures speak, and what they may ask for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import BACKLASH_SIGMA_RAD, Prior
from learn_to_look.estimation.spherical.selection import proposals
from learn_to_look.estimation.spherical.selection.fit import Proposal
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.lens import TANGENTIAL

REMOUNT = "remount"  # the one that any mount and lens can start from

_ANY_TURN_RAD, _ANY_SHIFT_M = np.pi, 0.2  # one sigma of a mount that nobody has guessed
_ZERO_RAD = np.radians(2)  # one sigma of a joint's zero that was set by eye


def arm_prior(prior: Prior, layout: Layout) -> Prior:
    """Returns a head's prior with the links held as they are drawn, and with any mount.

    The lens may always be decentred: to leave that out would tilt the mount.
    """
    sigmas = np.zeros(len(layout.names))
    sigmas[layout.lens] = np.sqrt(np.diag(prior.stated.covariance))[layout.lens]
    sigmas[layout.lenses[:, TANGENTIAL]] = proposals.DECENTRING
    sigmas[layout.mount_turns] = _ANY_TURN_RAD
    sigmas[layout.mount_shifts] = _ANY_SHIFT_M
    return replace(prior, stated=Gaussian(prior.stated.mean, np.diag(sigmas**2)))


def table(
    prior: Prior, head: SphericalBelief, joints: Sequence[str], camera: str
) -> list[Proposal]:
    rows = list(proposals.lenses(prior, head, [camera]))
    rows += _changes(prior, head, joints, camera) if prior.learned else _joints(head, joints)
    return rows


def _seen_zeros(layout: Layout) -> list[int]:
    """The first joint's zero turns the whole scene, and the mount makes up for the last one's."""
    return sorted(set(layout.servos) - {layout.servos[0], layout.servos[-1]})


# fmt: off
def _joints(head: SphericalBelief, joints: Sequence[str]) -> Iterator[Proposal]:
    layout = head.layout
    seen = _seen_zeros(head.layout)
    zeros = np.r_[layout.zero]
    if seen:
        yield Proposal("zeros", "the joints' zeros are not as the URDF has them", -1,
                       frees=[(zeros[seen], _ZERO_RAD)])
        yield Proposal("unlike backlashes", "the servos' backlashes differ", -1,
                       frees=[(layout.half_backlash, BACKLASH_SIGMA_RAD)])
    for servo in seen:
        yield Proposal(f"zero {servo}", f"the zero of {joints[servo]} is far off", -8,
                       frees=[(zeros[[servo]], np.radians(20))])


def _changes(
    prior: Prior, head: SphericalBelief, joints: Sequence[str], camera: str
) -> Iterator[Proposal]:
    layout = head.layout
    change = partial(Proposal, log_odds=proposals.RARE + prior.suspicion, group=proposals.CHANGE)
    mount = [(layout.mount_turns, _ANY_TURN_RAD), (layout.mount_shifts, _ANY_SHIFT_M)]
    lens = layout.lens, np.sqrt(np.diag(prior.stated.covariance))[layout.lens]
    for servo in _seen_zeros(layout):
        yield change(f"zero {servo}", f"the horn of {joints[servo]} has slipped",
                     frees=[(np.r_[layout.zero][[servo]], np.radians(10))])
    yield change("zoom", f"the zoom or the focus of {camera} has changed", frees=[lens])
    yield change("knock", f"{camera} has been knocked",
                 frees=[(layout.mount_turns, np.radians(5)), (layout.mount_shifts, 0.01)])
    yield change(REMOUNT, f"{camera} has been mounted anew, or is another", frees=[*mount, lens])
# fmt: on
