"""The pictures that a table names."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from learn_to_look.storage.encodings import to_8_bits
from learn_to_look.storage.table import Row, TableError

_MOST_PIXELS = 64_000_000  # 200 MB when decoded
_LEAST_SIDE_PX = 64  # four tiles of the learner

_EXIF_ORIENTATION = 0x0112


class _Header(NamedTuple):
    size: tuple[int, int]
    orientation: int


def read_pictures(rows: list[Row]) -> Iterator[NDArray[Any]]:
    """Returns an iterator over the rows' BGR pictures, which raises TableError for a bad one.

    All headers are checked before it returns, so that a refusal is quick.
    """
    missing = [f"{row.name} (line {row.line})" for row in rows if not row.path.is_file()]
    if missing:
        raise TableError(
            f"missing beside the table: {', '.join(missing)}. Every row must name a picture, so "
            "delete any total or remark"
        )
    headers = [_header(row) for row in rows]
    usual = Counter(header.size for header in headers).most_common(1)[0][0]
    for row, (size, _) in zip(rows, headers, strict=True):
        if size != usual:
            raise TableError(
                f"{row.name} is {size[0]}x{size[1]} but others are {usual[0]}x{usual[1]}; "
                "all must come from one camera in one mode"
            )
    # A camera that looks straight down tags its pictures at random, though it was not remounted.
    tags_agree = len({header.orientation for header in headers}) == 1
    flags = cv2.IMREAD_COLOR
    if not tags_agree:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    return (_decode(row, flags) for row in rows)


def _header(row: Row) -> _Header:
    too_large = f"{row.name} is larger than the limit of {_MOST_PIXELS // 10**6} megapixels"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(row.path)
        with image:
            if image.width * image.height > _MOST_PIXELS:
                raise TableError(too_large)
            if min(image.size) < _LEAST_SIDE_PX:
                raise TableError(f"{row.name} is under {_LEAST_SIDE_PX} pixels on a side")
            return _Header(image.size, image.getexif().get(_EXIF_ORIENTATION, 1))
    except Image.DecompressionBombError as error:
        raise TableError(too_large) from error
    except (OSError, SyntaxError) as error:
        raise TableError(f"{row.name} cannot be read as a picture: {error}") from error


def _decode(row: Row, flags: int) -> NDArray[Any]:
    try:
        with Image.open(row.path) as image:  # OpenCV would fill a cut-off JPEG with grey
            image.draft("L", (1, 1))
            image.load()
    except (OSError, SyntaxError) as error:
        raise TableError(f"{row.name} cannot be read as a picture: {error}") from error
    picture = cv2.imdecode(np.fromfile(row.path, np.uint8), flags | cv2.IMREAD_ANYDEPTH)
    if picture is None:
        raise TableError(f"{row.name} is in a format that OpenCV cannot read")
    try:
        return to_8_bits(picture)
    except ValueError as error:
        raise TableError(f"{row.name}: {error}") from error
