"""An ArUco marker as a file to print."""

import io
from pathlib import Path

from PIL import Image

from learn_to_look.estimation.aruco import printable_cells
from learn_to_look.storage import files

_PX_PER_CELL = 100
_BLACK_CELLS = 6  # along a side of the black square: four bits and the border
_MM_PER_INCH = 25.4


def write_marker(path: Path, side_mm: float) -> None:
    """Writes a PDF or a PNG, in which the black square has that side. It replaces no file."""
    kind = path.suffix[1:].upper()
    if kind not in ("PDF", "PNG"):
        raise ValueError(f"a marker is written as .pdf or .png, not as {path}")
    if path.exists():
        raise ValueError(f"{path} is there already: name another file")
    cells = printable_cells().repeat(_PX_PER_CELL, 0).repeat(_PX_PER_CELL, 1)
    dpi = _BLACK_CELLS * _PX_PER_CELL * _MM_PER_INCH / side_mm
    content = io.BytesIO()
    Image.fromarray(cells).save(content, kind, dpi=(dpi, dpi), resolution=dpi)
    files.write(path, content.getvalue())
