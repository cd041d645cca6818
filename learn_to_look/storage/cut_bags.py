"""The messages of a bag file whose end is missing, as after a crash or a broken copy.

The index is at the end, and `rosbags` reads nothing without it. These read from the front, up to
the first record that is not whole. The layouts: mcap.dev/spec, wiki.ros.org/Bags/Format/2.0.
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

_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6  # MCAP's opcodes
_MOST_RECORD_BYTES = 1 << 30  # a larger length is damage


def read_from_the_front(path: Path) -> Iterator[Record]:
    """Raises ValueError if the file does not begin as a bag does."""
    with path.open("rb") as file:
        start = file.read(16)
        if start.startswith(b"\x89MCAP0\r\n"):
            file.seek(8)
            records = _mcap(file, {}, {})
        elif start.startswith(b"#ROSBAG V2.0\n"):
            file.seek(13)
            records = _ros1(file, {})
        elif start == b"SQLite format 3\0":
            records = _sqlite(path)
        else:
            raise ValueError(f"{path} does not begin as a bag does")
        with suppress(Exception):  # each decompressor and parser has errors of its own
            yield from records


def _mcap(
    file: BinaryIO, types: dict[int, str], channels: dict[int, tuple[str, str]]
) -> Iterator[Record]:
    while opcode := file.read(1):
        record = io.BytesIO(_sized(file, "<Q"))
        if opcode[0] == _SCHEMA:
            (schema,) = _numbers(record, "<H")
            types[schema] = _sized(record).decode()
        elif opcode[0] == _CHANNEL:
            channel, schema = _numbers(record, "<HH")
            channels[channel] = _sized(record).decode(), types.get(schema, "")
        elif opcode[0] == _MESSAGE:
            channel, _, recorded_ns, _ = _numbers(record, "<HIQQ")
            yield *channels[channel], recorded_ns, record.read()
        elif opcode[0] == _CHUNK:
            _, _, size, checksum = _numbers(record, "<QQQI")
            compression = _sized(record).decode()
            packed = _sized(record, "<Q")
            chunk = io.BytesIO(decompress(packed, compression, size, checksum))
            yield from _mcap(chunk, types, channels)


def _ros1(file: BinaryIO, connections: dict[int, tuple[str, str]]) -> Iterator[Record]:
    """The chunk that was being written has a length of zero, so its records come as top ones."""
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header = Header.read(file)
        kind = header.get_uint8("op")
        if kind == RecordType.CONNECTION:
            topic = header.get_string("topic")
            type_ = Header.read(file).get_string("type")
            connections[header.get_uint32("conn")] = normalize(topic), normalize_msgtype(type_)
            continue
        content = _sized(file)
        if kind == RecordType.MSGDATA:
            yield *connections[header.get_uint32("conn")], header.get_time("time"), content
        elif kind == RecordType.CHUNK:
            chunk = decompressors[header.get_string("compression")](content)
            yield from _ros1(io.BytesIO(chunk), connections)


def _sqlite(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or a short file is refused outright
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        for topic, *message in database.execute("SELECT topic_id, timestamp, data FROM messages"):
            yield *topics[topic], *message


def _numbers(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _sized(file: BinaryIO, layout: str = "<I") -> bytes:
    (size,) = _numbers(file, layout)
    if size > _MOST_RECORD_BYTES or len(content := file.read(size)) < size:
        raise EOFError
    return content
