"""Learning offline: from a bag, from a recording of the nodes, or from a table of pictures."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import cast

from tqdm import tqdm

from learn_to_look.learner import Learner
from learn_to_look.offline.bags.choices import Choices
from learn_to_look.offline.growth import Picture
from learn_to_look.offline.history import History, Run
from learn_to_look.offline.recording import INDEX, RecordingError, read_recording
from learn_to_look.offline.tables import read_footage, replay_table
from learn_to_look.settings import Settings

_LAST = 40  # frames of a recording
_TABLES = (".csv", ".tsv")
_ROS1_BAGS = (".bag", ".active")
_ROS2_FILES = (".mcap", ".db3", ".zstd")


def replay(
    source: Path | str,
    show_progress: bool = False,
    upper_edge: str = "",
    choices: Choices | None = None,
) -> Run:
    """Learn from a bag, a recording or a table, or from a folder that holds exactly one of them."""
    choices = choices or Choices()
    path = _checked(source, choices)
    if _is_bag(path):
        return cast(Run, _bags().replay_bag(path, choices, upper_edge, show_progress))
    if path.name == INDEX:
        return _replay_recording(path.parent, upper_edge, show_progress)
    return replay_table(path, choices, upper_edge, show_progress)


def pictures_in(
    source: Path | str, choices: Choices, show_progress: bool = False
) -> tuple[list[Picture], Learner]:
    """Returns them, and a learner that knows only the source's URDF and lenses."""
    path = _checked(source, choices)
    if _is_bag(path):
        pictures, told = _bags().bag_pictures(path, choices, show_progress)
    elif path.name == INDEX:
        pictures, told = _recorded_pictures(path.parent)
    else:
        footage = read_footage(path, choices, show_progress)
        pictures = footage.pictures
        head = footage.head
        told = footage.new_learner(head.limits, Settings()) if head else Learner()
    return pictures, told


def _checked(source: Path | str, choices: Choices) -> Path:
    path = _find(Path(source))
    has_topics = choices.image_topic or choices.joint_states_topic
    if (has_topics or (choices != Choices() and path.name == INDEX)) and not _is_bag(path):
        raise ValueError(
            f"{source} is not a bag, so it has no topics, frames, joints or URDF to choose"
        )
    return path


def _is_bag(path: Path) -> bool:
    return path.is_dir() or path.suffix in _ROS1_BAGS + _ROS2_FILES


def _bags() -> ModuleType:
    try:  # nothing else needs rosbags
        return import_module("learn_to_look.offline.bags.replay")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{error}: to read bags, run `PIP_BREAK_SYSTEM_PACKAGES=1 pip install --user rosbags`"
        ) from error


def _find(source: Path) -> Path:
    """A file, or the folder of a ROS 2 bag."""
    if not source.exists():
        raise ValueError(f"{source} does not exist")
    if source.name == "metadata.yaml":
        return source.parent
    if not source.is_dir() or _is_ros2_bag(source):
        return source
    if (source / INDEX).exists():
        return source / INDEX
    found = [
        path
        for path in sorted(source.iterdir())
        if path.suffix.lower() in _TABLES + _ROS1_BAGS
        or (path.is_dir() and ((path / INDEX).exists() or _is_ros2_bag(path)))
    ]
    if not found:
        raise ValueError(f"{source} holds neither a recording nor a table (.csv or .tsv) nor a bag")
    if len(found) > 1:
        raise ValueError(f"name one of these in {source}: {', '.join(p.name for p in found)}")
    return _find(found[0])


def _is_ros2_bag(folder: Path) -> bool:
    return any(path.suffix in _ROS2_FILES for path in folder.glob("*"))


def _replay_recording(folder: Path, upper_edge: str, show_progress: bool) -> Run:
    learner, entries = read_recording(folder)
    if upper_edge:
        learner, _ = read_recording(folder, replace(learner.settings, upper_edge=upper_edge))
    history = History(len(entries))
    unused = []
    for entry in tqdm(entries, "Learning", unit=" frames", disable=not show_progress):
        try:
            view = entry.view()
        except RecordingError as error:
            unused.append((entry.path.name, str(error)))
            continue
        learner.limits = entry.limits
        learner.rescale_for(view)
        located = learner.locate(view, entry.trail, base_pose=entry.base_pose)
        fixation = learner.learn(located) if entry.learn else located.fixation
        if entry.positions is not None:
            learner.observe_joints(entry.trail[-1], entry.positions)
        if not entry.camera:
            history.note(learner, fixation)
        if not fixation.trusted:
            unused.append((entry.path.name, fixation.reason))
    return Run(learner, history, tuple(unused))


def _recorded_pictures(folder: Path) -> tuple[list[Picture], Learner]:
    """The last few, since the base may have driven before."""
    start, entries = read_recording(folder)
    told = Learner(limits=entries[-1].limits, mask=start.mask, description=start.description)
    for camera, lens in start.assumed.items():
        told.assume(lens, camera)
    return [Picture(each.path.name, each.view(), each.trail) for each in entries[-_LAST:]], told
