"""The messages of a bag file whose end is missing, as after a crash or a broken copy.

The public interface of `rosbags` cannot read such a file. In version 0.11.9, `rosbag1.Reader`,
`rosbag2.Reader` and `highlevel.AnyReader` all fail on opening it, before the first message. This
was measured on uncompressed bags of 150 frames from test/bags.py, with the last 1% or 50% cut off:

    Format    The ReaderError of rosbags              Frames: rosbags    This module, 1% and 50%
    MCAP      "File end magic is invalid"             0                  145 and 75
    SQLite    "database disk image is malformed"      0                  148 and 74
    ROS 1     "Bag index looks damaged"               0                  145 and 75

So this module reads from the front, up to the first record that is not whole. It borrows the
library's header parser, name normalisers and decompressors. Those are internal and may move in a
later release, which test/storage/test_bags.py would show.

The layouts: mcap.dev/spec, wiki.ros.org/Bags/Format/2.0.
"""

import io
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, RecordType, decompressors, normalize
from rosbags.rosbag2.storage_mcap import decompress
from rosbags.typesys.msg import normalize_msgtype

Record = tuple[str, str, int, bytes]  # topic, type, when it was recorded in nanoseconds, content

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_SQLITE_MAGIC = b"SQLite format 3\0"

# MCAP's opcodes:
_SCHEMA = 3
_CHANNEL = 4
_MESSAGE = 5
_CHUNK = 6

_MOST_RECORD_BYTES = 1 << 30  # a larger length is damage


def read_from_the_front(path: Path) -> Iterator[Record]:
    """Yields the messages that are whole. Raises ValueError unless the file begins as a bag."""
    with path.open("rb") as file:
        start = file.read(len(_SQLITE_MAGIC))  # the longest of the three
        if start.startswith(_MCAP_MAGIC):
            file.seek(len(_MCAP_MAGIC))
            records = _mcap(file, types={}, channels={})
        elif start.startswith(_ROS1_MAGIC):
            file.seek(len(_ROS1_MAGIC))
            records = _ros1(file, connections={})
        elif start == _SQLITE_MAGIC:
            records = _sqlite(path)
        else:
            raise ValueError(f"{path} does not begin as a bag does")
        with suppress(Exception):  # each decompressor and parser has errors of its own
            yield from records


def _mcap(
    file: BinaryIO, types: dict[int, str], channels: dict[int, tuple[str, str]]
) -> Iterator[Record]:
    """Yields the messages of an MCAP file or chunk, and adds to the types and channels by id."""
    while opcode := file.read(1):
        record = io.BytesIO(_read_sized(file, "<Q"))
        if opcode[0] == _SCHEMA:
            (schema,) = _read_numbers(record, "<H")
            types[schema] = _read_sized(record).decode()
        elif opcode[0] == _CHANNEL:
            channel, schema = _read_numbers(record, "<HH")
            channels[channel] = _read_sized(record).decode(), types.get(schema, "")
        elif opcode[0] == _MESSAGE:
            channel, _, recorded_ns, _ = _read_numbers(record, "<HIQQ")
            topic, type_name = channels[channel]
            yield topic, type_name, recorded_ns, record.read()
        elif opcode[0] == _CHUNK:
            _, _, size, checksum = _read_numbers(record, "<QQQI")
            compression = _read_sized(record).decode()
            packed = _read_sized(record, "<Q")
            chunk = io.BytesIO(decompress(packed, compression, size, checksum))
            yield from _mcap(chunk, types, channels)


def _ros1(file: BinaryIO, connections: dict[int, tuple[str, str]]) -> Iterator[Record]:
    """Yields the messages of a ROS 1 file or chunk, and adds to the connections by id.

    The chunk that was being written has a length of zero, so its records are read as top-level.
    """
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header = Header.read(file)
        kind = header.get_uint8("op")
        if kind == RecordType.CONNECTION:
            topic = header.get_string("topic")
            type_name = Header.read(file).get_string("type")
            connections[header.get_uint32("conn")] = normalize(topic), normalize_msgtype(type_name)
            continue
        content = _read_sized(file)
        if kind == RecordType.MSGDATA:
            topic, type_name = connections[header.get_uint32("conn")]
            yield topic, type_name, header.get_time("time"), content
        elif kind == RecordType.CHUNK:
            chunk = decompressors[header.get_string("compression")](content)
            yield from _ros1(io.BytesIO(chunk), connections)


def _sqlite(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or a short file is refused outright
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        messages = database.execute("SELECT topic_id, timestamp, data FROM messages")
        for topic_id, recorded_ns, content in messages:
            topic, type_name = topics[topic_id]
            yield topic, type_name, recorded_ns, content


def _read_numbers(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _read_sized(file: BinaryIO, layout: str = "<I") -> bytes:
    """Reads a length and then that many bytes. Raises EOFError if they are not all there."""
    (size,) = _read_numbers(file, layout)
    if size > _MOST_RECORD_BYTES:
        raise EOFError
    content = file.read(size)
    if len(content) < size:
        raise EOFError
    return content
