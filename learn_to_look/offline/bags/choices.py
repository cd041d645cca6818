"""What the user may say about a bag, and the question when several things could be meant."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Choices:
    """The command's flags of the same names. One that is empty is looked for in the bag.

    For several cameras, their topics and their frames are each joined by commas. `urdf` is the text
    of that file, and takes the place of the bag's own.
    """

    image_topic: str = ""
    joint_states_topic: str = ""
    camera_frame: str = ""
    joints: tuple[str, ...] = ()
    urdf: str = ""
    flange: str = ""
    depth_topic: str = ""


def the_only(candidates: Collection[str], what: str, flag: str) -> str:
    """Returns the single candidate, or raises a ValueError that asks to choose with `flag`."""
    if len(candidates) > 1:
        raise ValueError(f"name one {what} with {flag}: {', '.join(sorted(candidates))}")
    return next(iter(candidates))


def as_named(name: str, present: Collection[str], what: str) -> str:
    """Returns the bag's spelling of a name, whose leading slash is optional."""
    for candidate in present:
        if candidate.lstrip("/") == name.lstrip("/"):
            return candidate
    raise ValueError(f"the bag has no {what} {name}; it has {', '.join(sorted(present)) or 'none'}")
