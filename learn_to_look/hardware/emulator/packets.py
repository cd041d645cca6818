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
# Protocol 2 adds a byte wherever a packet's body would look like a header.
_STUFFED = b"\xff\xff\xfd\xfd"
_PLAIN = b"\xff\xff\xfd"
_START = re.compile(rb"\xff\xff[^\xff]")
_MIN_PACKET_BYTES_1 = 6
_MIN_PACKET_BYTES_2 = 10
_STATUS = 0x55  # the instruction byte of a reply in protocol 2
_CRC_POLYNOMIAL = 0x8005


class Request(NamedTuple):
    protocol: int
    id: int
    instruction: int
    parameters: bytes


def take_request(stream: bytearray) -> Request | None:
    """Removes and returns the first valid request, dropping any noise before it.

    Returns None if no whole request has arrived yet.
    """
    while start := _START.search(stream):
        del stream[: start.start()]
        if len(stream) < _MIN_PACKET_BYTES_1:
            return None
        # The length field counts the bytes that follow it.
        if stream.startswith(_HEADER_2):
            size = 7 + int.from_bytes(stream[5:7], "little")
            parse = _parse_protocol_2
        else:
            size = 4 + stream[3]
            parse = _parse_protocol_1
        if len(stream) < size:
            return None
        if request := parse(bytes(stream[:size])):
            del stream[:size]
            return request
        del stream[:2]  # it was noise that looked like a header
    return None


def _parse_protocol_1(packet: bytes) -> Request | None:
    """Parses header (2 bytes), ID, length, instruction, parameters and checksum, if valid."""
    if len(packet) < _MIN_PACKET_BYTES_1 or packet[-1:] != _checksum(packet[2:-1]):
        return None
    return Request(1, packet[2], packet[4], packet[5:-1])


def _parse_protocol_2(packet: bytes) -> Request | None:
    """Parses header (4 bytes), ID, length (2), instruction, parameters and CRC (2), if valid."""
    if len(packet) < _MIN_PACKET_BYTES_2 or packet[-2:] != _crc(packet[:-2]):
        return None
    return Request(2, packet[4], packet[7], packet[8:-2].replace(_STUFFED, _PLAIN))


def status_packet(protocol: int, servo_id: int, error: int, data: bytes) -> bytes:
    """Returns a servo's reply as it goes on the wire."""
    if protocol == 1:
        body = bytes([servo_id, len(data) + 2, error]) + data
        return _HEADER_1 + body + _checksum(body)
    body = (bytes([_STATUS, error]) + data).replace(_PLAIN, _STUFFED)
    packet = _HEADER_2 + bytes([servo_id]) + (len(body) + 2).to_bytes(2, "little") + body
    return packet + _crc(packet)


def _checksum(body: bytes) -> bytes:
    return bytes([~sum(body) & 0xFF])


def _crc(packet: bytes) -> bytes:
    crc = 0
    for byte in packet:
        crc ^= byte << 8
        for _ in range(8):
            carry = crc & 0x8000
            crc = (crc << 1) & 0xFFFF
            if carry:
                crc ^= _CRC_POLYNOMIAL
    return crc.to_bytes(2, "little")
