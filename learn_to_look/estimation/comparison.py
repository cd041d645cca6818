"""A lens that a camera's driver states, against the one that the pictures gave."""

import numpy as np

from learn_to_look.estimation.results import Camera

# Two sound calibrations of one lens agree within these shares of the focal length:
_SAME_FOCAL, _SAME_CENTRE = 0.02, 0.03


def disagreement(stated: Camera, learned: Camera) -> str:
    """A sentence, or nothing if they agree."""
    if tuple(stated.size) != learned.size:
        sizes = "{}x{}, not {}x{}".format(*stated.size, *learned.size)
        return f"the camera's own calibration is for frames of {sizes}"
    focals, centres = (
        [each.matrix[[0, 1], at] for each in (stated, learned)] for at in ([0, 1], 2)
    )
    for name, (theirs, ours), share in (
        ("focal lengths", focals, _SAME_FOCAL),
        ("a centre", centres, _SAME_CENTRE),
    ):
        if (np.abs(theirs - ours) > share * focals[1]).any():
            words = "the camera's own calibration has {} of {:.0f} and {:.0f} px,"
            return (words + " but the pictures show {:.0f} and {:.0f}").format(name, *theirs, *ours)
    return ""
