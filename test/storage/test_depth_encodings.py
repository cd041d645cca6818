"""Depth messages, as drivers and image_transport write them."""

import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from learn_to_look.storage.depth_encodings import decode_compressed_depth, decode_depth

METRES = np.array([[0, 0.5, 1.25], [2, 3.5, 0]])


def png(values):
    return cv2.imencode(".png", np.rint(values).astype(np.uint16))[1].tobytes()


@pytest.mark.parametrize(
    ("encoding", "kind", "units_per_m"),
    [("16UC1", "<u2", 1000), ("16UC1", ">u2", 1000), ("32FC1", "<f4", 1)],
)
def test_padded_rows_of_either_byte_order(encoding, kind, units_per_m):
    rows = np.pad(units_per_m * METRES, ((0, 0), (0, 2))).astype(kind)
    shape = {"height": 2, "width": 3, "step": rows.strides[0], "is_bigendian": kind[0] == ">"}
    image = SimpleNamespace(encoding=encoding, data=rows.tobytes(), **shape)
    assert decode_depth(image) == pytest.approx(METRES)


def test_compressed_millimetres_and_inverse_depths():
    image = SimpleNamespace(
        format="16UC1; compressedDepth png", data=bytes(12) + png(1000 * METRES)
    )
    assert decode_compressed_depth(image) == pytest.approx(METRES)
    gain, offset = 10100.0, -1009.0
    values = np.where(METRES, gain / METRES.clip(0.1) + offset, 0)
    data = struct.pack("<iff", 0, gain, offset) + png(values)
    image = SimpleNamespace(format="32FC1; compressedDepth png", data=data)
    assert decode_compressed_depth(image) == pytest.approx(METRES, abs=0.001)


@pytest.mark.parametrize(
    ("form", "words"), [("16UC1; compressedDepth rvl", "png"), ("16UC1", "readable")]
)
def test_what_cannot_be_read_is_named(form, words):
    with pytest.raises(ValueError, match=words):
        decode_compressed_depth(SimpleNamespace(format=form, data=bytes(20)))
