"""The messages of a ROS 1 or ROS 2 bag, one at a time and with no ROS installed."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from learn_to_look.storage.cut_bags import Record, read_from_the_front

_TF_DEFINITION = "geometry_msgs/TransformStamped[] transforms"

Wanted = Callable[[str, str], bool]  # says whether to read a topic, given its name and its type


class Message(NamedTuple):
    """One message of a bag, still serialised."""

    topic: str
    kind: str  # the name of its type, as ROS 2 spells it
    recorded_ns: int  # on the recorder's clock
    content: bytes


class Bag:
    """A bag: a folder of ROS 2, one of its files, or a file of ROS 1.

    `cut_off` says whether it is cut off or damaged, once its messages have been read.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut_off = False
        self._is_ros1 = path.name.endswith((".bag", ".bag.active"))
        # The few types that are read are the same in every release, and older bags define none.
        types = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)
        if self._is_ros1:  # its store lacks this one
            types.register(get_types_from_msg(_TF_DEFINITION, "tf2_msgs/msg/TFMessage"))
        self._deserialize = types.deserialize_ros1 if self._is_ros1 else types.deserialize_cdr

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        """Yields the messages of the wanted topics, as far as the bag is whole."""
        count = 0
        try:
            for record in self._by_index(wanted):
                count += 1
                yield Message(*record)
        except PermissionError:
            raise
        except Exception as error:  # damage surfaces as the error of any parser or decompressor
            self.cut_off = True
            messages = (Message(*record) for record in self._from_the_front(error))
            chosen = (message for message in messages if wanted(message.topic, message.kind))
            yield from islice(chosen, count, None)  # the first `count` have been yielded above

    def read(self, message: Message) -> Any:
        """Returns a message's fields. Raises ValueError if it is damaged."""
        try:
            return self._deserialize(message.content, message.kind)
        except SerdeError as error:
            raise ValueError(f"a message on {message.topic} is damaged") from error

    def _by_index(self, wanted: Wanted) -> Iterator[Record]:
        reader_class = rosbag1.Reader if self._is_ros1 else rosbag2.Reader
        with reader_class(self.path) as reader:
            chosen = [
                connection
                for connection in reader.connections
                if wanted(connection.topic, connection.msgtype)
            ]
            if chosen:  # given none, the reader would yield every topic
                for connection, recorded_ns, content in reader.messages(chosen):
                    yield connection.topic, connection.msgtype, recorded_ns, content

    def _from_the_front(self, cause: Exception) -> Iterator[Record]:
        files = [self.path]
        if self.path.is_dir():
            files = [*self.path.glob("*.mcap"), *self.path.glob("*.db3")]
            files.sort(key=lambda file: [int(part) for part in re.findall(r"\d+", file.name)])
            files = [file for file in files if file.stat().st_size]  # a split that had just begun
        if not files:
            raise ValueError(f"{self.path} cannot be read as a bag: {cause}")
        for file in files:
            yield from read_from_the_front(file)
