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

_FRAMES_TO_CHECK = 40  # the last of a recording, since the base may have driven before
_TABLES = (".csv", ".tsv")
_ROS1_BAGS = (".bag", ".active")
_ROS2_FILES = (".mcap", ".db3", ".zstd")


def replay(
    source: Path | str,
    show_progress: bool = False,
    upper_edge: str = "",
    choices: Choices | None = None,
) -> Run:
    """Learns from a bag, a recording or a table, or from a folder that holds just one of them."""
    choices = choices or Choices()
    path = _resolve(source, choices)
    if _is_bag(path):
        return cast(Run, _bag_reader().replay_bag(path, choices, upper_edge, show_progress))
    if path.name == INDEX:
        return _replay_recording(path.parent, upper_edge, show_progress)
    return replay_table(path, choices, upper_edge, show_progress)


def pictures_in(
    source: Path | str, choices: Choices, show_progress: bool = False
) -> tuple[list[Picture], Learner]:
    """Returns a source's pictures, and a learner that knows only its URDF and lenses."""
    path = _resolve(source, choices)
    if _is_bag(path):
        pictures, nominal = _bag_reader().bag_pictures(path, choices, show_progress)
        return pictures, nominal
    if path.name == INDEX:
        return _recorded_pictures(path.parent)
    footage = read_footage(path, choices, show_progress)
    if footage.head:
        return footage.pictures, footage.new_learner(footage.head.limits, Settings())
    return footage.pictures, Learner()


def _resolve(source: Path | str, choices: Choices) -> Path:
    """Returns the path to read, or raises a ValueError if the choices do not apply to it."""
    path = _find(Path(source))
    if _is_bag(path):
        return path
    has_topics = choices.image_topic or choices.joint_states_topic
    is_recording = path.name == INDEX
    if has_topics or (is_recording and choices != Choices()):
        raise ValueError(
            f"{source} is not a bag, so it has no topics, frames, joints or URDF to choose"
        )
    return path


def _is_bag(path: Path) -> bool:
    return path.is_dir() or path.suffix in _ROS1_BAGS + _ROS2_FILES


def _bag_reader() -> ModuleType:
    """Imports the reader of bags on demand, since nothing else needs rosbags."""
    try:
        return import_module("learn_to_look.offline.bags.replay")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{error}: to read bags, run `PIP_BREAK_SYSTEM_PACKAGES=1 pip install --user rosbags`"
        ) from error


def _find(source: Path) -> Path:
    """Returns the file that `source` stands for, or the folder of a ROS 2 bag."""
    if not source.exists():
        raise ValueError(f"{source} does not exist")
    if source.name == "metadata.yaml":
        return source.parent
    if not source.is_dir() or _is_ros2_bag(source):
        return source
    if (source / INDEX).exists():
        return source / INDEX
    found = [path for path in sorted(source.iterdir()) if _is_source(path)]
    if not found:
        raise ValueError(f"{source} holds neither a recording nor a table (.csv or .tsv) nor a bag")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise ValueError(f"name one of these in {source}: {names}")
    return _find(found[0])


def _is_source(path: Path) -> bool:
    if path.suffix.lower() in _TABLES + _ROS1_BAGS:
        return True
    return path.is_dir() and ((path / INDEX).exists() or _is_ros2_bag(path))


def _is_ros2_bag(folder: Path) -> bool:
    return any(path.suffix in _ROS2_FILES for path in folder.glob("*"))


def _replay_recording(folder: Path, upper_edge: str, show_progress: bool) -> Run:
    """Gives the recorded learner its frames again, as the estimator did."""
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
        if entry.camera == 0:
            history.note(learner, fixation)
        if not fixation.trusted:
            unused.append((entry.path.name, fixation.reason))
    return Run(learner, history, tuple(unused))


def _recorded_pictures(folder: Path) -> tuple[list[Picture], Learner]:
    """Returns a recording's last pictures, and a learner with only its URDF, mask and lenses."""
    start, entries = read_recording(folder)
    nominal = Learner(limits=entries[-1].limits, mask=start.mask, description=start.description)
    for camera, lens in start.assumed.items():
        nominal.assume(lens, camera)
    recent = entries[-_FRAMES_TO_CHECK:]
    return [Picture(entry.path.name, entry.view(), entry.trail) for entry in recent], nominal
