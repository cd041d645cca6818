"""The prior of an arm, and the proposals that its pictures may support."""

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

# One sigma of the uninformed prior over a mount:
_ANY_TURN_RAD = np.pi
_ANY_SHIFT_M = 0.2

_ZERO_RAD = np.radians(2)  # one sigma of a joint's zero that was set by eye
_FAR_ZERO_RAD = np.radians(20)  # one sigma of a zero that is far off
_SLIP_RAD = np.radians(10)  # one sigma of a horn's slip
# One sigma of a knock to the camera:
_KNOCK_RAD = np.radians(5)
_KNOCK_M = 0.01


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
    """Returns the proposals for a stay: of changes if the arm is known, or else of its joints."""
    rows = list(proposals.lenses(prior, head, [camera]))
    if prior.learned:
        rows += _changes(prior, head.layout, joints, camera)
    else:
        rows += _joints(head.layout, joints)
    return rows


def _observable_zeros(layout: Layout) -> list[int]:
    """Returns the servos whose zeros the pictures can show.

    The first joint's zero turns the whole scene, and the mount makes up for the last one's.
    """
    return sorted(set(layout.servos) - {layout.servos[0], layout.servos[-1]})


def _joints(layout: Layout, joints: Sequence[str]) -> Iterator[Proposal]:
    servos = _observable_zeros(layout)
    zeros = np.r_[layout.zero]
    if servos:
        yield Proposal(
            "zeros",
            "the joints' zeros are not as the URDF has them",
            log_odds=-1,
            frees=[(zeros[servos], _ZERO_RAD)],
        )
        yield Proposal(
            "unlike backlashes",
            "the servos' backlashes differ",
            log_odds=-1,
            frees=[(layout.half_backlash, BACKLASH_SIGMA_RAD)],
        )
    for servo in servos:
        yield Proposal(
            f"zero {servo}",
            f"the zero of {joints[servo]} is far off",
            log_odds=-8,
            frees=[(zeros[[servo]], _FAR_ZERO_RAD)],
        )


def _changes(
    prior: Prior, layout: Layout, joints: Sequence[str], camera: str
) -> Iterator[Proposal]:
    change = partial(Proposal, log_odds=proposals.RARE + prior.suspicion, group=proposals.CHANGE)
    zeros = np.r_[layout.zero]
    mount = [(layout.mount_turns, _ANY_TURN_RAD), (layout.mount_shifts, _ANY_SHIFT_M)]
    knock = [(layout.mount_turns, _KNOCK_RAD), (layout.mount_shifts, _KNOCK_M)]
    lens = layout.lens, np.sqrt(np.diag(prior.stated.covariance))[layout.lens]
    for servo in _observable_zeros(layout):
        slip = zeros[[servo]], _SLIP_RAD
        yield change(f"zero {servo}", f"the horn of {joints[servo]} has slipped", frees=[slip])
    yield change("zoom", f"the zoom or the focus of {camera} has changed", frees=[lens])
    yield change("knock", f"{camera} has been knocked", frees=knock)
    yield change(REMOUNT, f"{camera} has been mounted anew, or is another", frees=[*mount, lens])
