"""Protocols 1 and 2 from the servo's side: requests in, status packets out."""

import re
from typing import NamedTuple

BROADCAST = 0xFE
PING = 0x01
READ = 0x02
WRITE = 0x03
REBOOT = 0x08
SYNC_WRITE = 0x83
_HEADER_1 = b"\xff\xff"
_HEADER_2 = b"\xff\xff\xfd\x00"
_STUFFED = b"\xff\xff\xfd\xfd"
_PLAIN = b"\xff\xff\xfd"
_START = re.compile(rb"\xff\xff[^\xff]")


class Request(NamedTuple):
    protocol: int
    id: int
    instruction: int
    parameters: bytes


def take_request(stream: bytearray) -> Request | None:
    """Remove and return the first sound request, dropping any noise before it."""
    while start := _START.search(stream):
        del stream[: start.start()]
        if len(stream) < 6:
            return None
        second = stream.startswith(_HEADER_2)
        size = 7 + int.from_bytes(stream[5:7], "little") if second else 4 + stream[3]
        if len(stream) < size:
            return None
        packet = bytes(stream[:size])
        if second and size >= 10 and packet[-2:] == _crc(packet[:-2]):
            del stream[:size]
            return Request(2, packet[4], packet[7], packet[8:-2].replace(_STUFFED, _PLAIN))
        if not second and size >= 6 and packet[-1:] == _checksum(packet[2:-1]):
            del stream[:size]
            return Request(1, packet[2], packet[4], packet[5:-1])
        del stream[:2]
    return None


def status_packet(protocol: int, servo_id: int, error: int, data: bytes) -> bytes:
    if protocol == 1:
        body = bytes([servo_id, len(data) + 2, error]) + data
        return _HEADER_1 + body + _checksum(body)
    body = (bytes([0x55, error]) + data).replace(_PLAIN, _STUFFED)
    packet = _HEADER_2 + bytes([servo_id]) + (len(body) + 2).to_bytes(2, "little") + body
    return packet + _crc(packet)


def _checksum(body: bytes) -> bytes:
    return bytes([~sum(body) & 0xFF])


def _crc(packet: bytes) -> bytes:
    crc = 0
    for byte in packet:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x8005 if crc & 0x8000 else 0)) & 0xFFFF
    return crc.to_bytes(2, "little")
