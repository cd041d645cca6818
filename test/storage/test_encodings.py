"""Every encoding that camera drivers send gives the same frame. This needs no ROS."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from learn_to_look.storage.encodings import LAYOUTS, decode, decode_compressed

ROWS, COLUMNS = np.mgrid[:48, :64]
FRAME = np.dstack([200 - 2 * COLUMNS, 40 + 3 * ROWS, 30 + COLUMNS + ROWS]).astype(np.uint8)
GREY = cv2.cvtColor(FRAME, cv2.COLOR_BGR2GRAY)
B, G, R = FRAME.transpose(2, 0, 1)
# ITU-R BT.601, in its studio range
Y = 16 + 0.257 * R + 0.504 * G + 0.098 * B
U = 128 - 0.148 * R - 0.291 * G + 0.439 * B
V = 128 + 0.439 * R - 0.368 * G - 0.071 * B


def interleaved(*planes):
    return np.dstack(planes).round().astype(np.uint8).reshape(len(planes[0]), -1)


def bayer(pattern):
    planes = [{"r": R, "g": G, "b": B}[letter] for letter in pattern]
    return np.choose(2 * (ROWS % 2) + COLUMNS % 2, planes)


def deep(rows, order="<"):
    return (rows.astype(int) * 256 + 77).astype(f"{order}u2").view(np.uint8)


UYVY = interleaved(U[:, ::2], Y[:, ::2], V[:, ::2], Y[:, 1::2])
YUYV = interleaved(Y[:, ::2], U[:, ::2], Y[:, 1::2], V[:, ::2])
PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
SENT = {
    "bgr8": interleaved(B, G, R),
    "8UC3": interleaved(B, G, R),
    "rgb8": interleaved(R, G, B),
    "bgra8": interleaved(B, G, R, 0 * B),
    "rgba8": interleaved(R, G, B, 0 * B),
    "bgr16": deep(interleaved(B, G, R)),
    "rgb16": deep(interleaved(R, G, B)),
    "mono8": GREY,
    "8UC1": GREY,
    "mono16": deep(GREY),
    "uyvy": UYVY,
    "yuv422": UYVY,
    "yuyv": YUYV,
    "yuv422_yuy2": YUYV,
    "nv12": np.vstack([interleaved(Y), interleaved(U[::2, ::2], V[::2, ::2])]),
    "nv21": np.vstack([interleaved(Y), interleaved(V[::2, ::2], U[::2, ::2])]),
    **{f"bayer_{pattern}8": bayer(pattern) for pattern in PATTERNS},
    **{f"bayer_{pattern}16": deep(bayer(pattern)) for pattern in PATTERNS},
}


def image(encoding, rows, padding=0, **fields):
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    usual = {"width": 64, "height": 48, "step": rows.shape[1], "is_bigendian": 0}
    return SimpleNamespace(**{**usual, "data": rows.tobytes(), **fields}, encoding=encoding)


def assert_shows(frame, grey=False, deep=False):
    expected = np.dstack([GREY] * 3) if grey else FRAME
    assert frame.dtype == np.uint8
    if deep:  # which is exposed anew
        assert frame.std() > 0.95 * expected.std()
        frame = (frame - frame.mean()) * expected.std() / frame.std() + expected.mean()
    assert np.abs(frame.astype(int) - expected)[1:-1, 1:-1].max() <= 6


def test_every_known_encoding_is_tried():
    assert {encoding.lower() for encoding in SENT} == set(LAYOUTS)


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", SENT)
def test_raw_frames(encoding, padding):
    grey = encoding in ("mono8", "mono16", "8UC1")
    assert_shows(decode(image(encoding, SENT[encoding], padding)), grey, encoding.endswith("16"))


def test_big_endian_frames():
    assert_shows(decode(image("mono16", deep(GREY, ">"), is_bigendian=1)), grey=True, deep=True)


@pytest.mark.parametrize(("black", "counts"), [(0, 4), (0, 16), (8000, 2)])
def test_16_bits_keep_their_contrast_whatever_range_they_use(black, counts):
    words = black + counts * GREY.astype("<u2")
    words[0, 0] = 65535  # a hot pixel
    png = SimpleNamespace(format="png", data=cv2.imencode(".png", words)[1].tobytes())
    for frame in (decode(image("mono16", words.view(np.uint8))), decode_compressed(png)):
        frame[0, 0] = frame[0, 1]
        assert_shows(frame, grey=True, deep=True)


def test_the_noise_of_a_covered_lens_is_not_amplified():
    words = np.random.default_rng(0).integers(60, 70, GREY.shape).astype("<u2")
    assert decode(image("mono16", words.view(np.uint8))).max() < 15


@pytest.mark.parametrize(
    ("name", "suffix", "sent"),
    [
        ("jpeg", ".jpg", FRAME),
        ("rgb8; jpeg compressed bgr8", ".jpg", FRAME),
        ("png", ".png", FRAME),
        ("mono16; png compressed ", ".png", GREY.astype(np.uint16) * 256),
        ("bayer_grbg8; png compressed ", ".png", bayer("grbg")),
    ],
)
def test_compressed_frames(name, suffix, sent):
    message = SimpleNamespace(format=name, data=cv2.imencode(suffix, sent)[1].tobytes())
    assert_shows(decode_compressed(message), grey=name.startswith("mono"), deep="16" in name)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (image("32FC1", GREY), "'32FC1' is not one of bgr8"),
        (image("rgb8", GREY), "cannot have rows of 64"),
        (image("mono8", GREY[:-1]), "in 3008 bytes"),
        (image("mono8", GREY, width=0), "0x48"),
        (image("nv12", SENT["nv12"], width=63), "even"),
    ],
)
def test_a_bad_frame_is_named(message, words):
    with pytest.raises(ValueError, match=words):
        decode(message)


@pytest.mark.parametrize("data", [b"", b"no picture"])
def test_a_bad_compressed_frame_is_named(data):
    with pytest.raises(ValueError, match="'h264' is not a readable JPEG or PNG"):
        decode_compressed(SimpleNamespace(format="h264", data=data))
