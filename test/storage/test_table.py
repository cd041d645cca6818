"""Tables as people save them, and the pictures beside them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from learn_to_look.storage.pictures import read_pictures
from learn_to_look.storage.table import MOST_BYTES, MOST_PICTURES, TableError, read_table

HEADER = "file,pan_deg,tilt_deg\n"
TWO = HEADER + "a.png,0,0\nb.png,10,0\n"


def table(folder, text):
    path = folder / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def noise(width=80, height=64):
    return np.random.default_rng(0).integers(0, 255, (height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "text",
    [
        "file,pan_deg,tilt_deg\na.png,-1.5,2\nb c.png,170,90\n",
        "\ufefffile,pan_deg,tilt_deg\r\na.png,-1.5,2\r\nb c.png,170,90",
        "file,pan_deg,tilt_deg\ra.png,-1.5,2\rb c.png,170,90\r",
        "file;pan_deg;tilt_deg\na.png;-1,5;2,0\nb c.png;170;90\n",
        "sep=;\nfile;pan_deg;tilt_deg;;\na.png;-1,5;2;;\n;;;;\nb c.png;170;90;;\n",
        "file\tpan_deg\ttilt_deg\na.png\t-1.5\t2\nb c.png\t+170\t90\n",
        'file,pan_deg,tilt_deg\n"a.png","-1,5","2"\n"b c.png","1.7E+02",90\n',
        "TILT_DEG, Note, File, Pan (deg)\n2,first,a.png,-1.5\n90,,b c.png,170\n",
        'Flight 3, the 5" quad\n\nfile,pan_deg,tilt_deg\n\na.png,-1.5,2\n,,\nb c.png,170,90\n\n',
        "file,pan_deg,tilt_deg\na.png,\N{MINUS SIGN}1.5°,2°\nb c.png,170 deg,90\n",
        "file,pan_deg,tilt_deg\na.png,-1.5,2\nfile,pan_deg,tilt_deg\nb c.png,170,90\n",
    ],
)
def test_each_way_of_saving_gives_the_same_rows(tmp_path, text):
    rows = read_table(table(tmp_path, text)).rows
    assert [(row.path, *row.values) for row in rows] == [
        (tmp_path / "a.png", -1.5, 2),
        (tmp_path / "b c.png", 170, 90),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing: file, pan_deg, tilt_deg"),
        ("file,pan_deg,pitch\na.png,1,2\n", "missing: tilt_deg"),
        ("file,pan_deg,tilt_deg,pan_deg\n", "pan_deg twice"),
        (HEADER + "a.png,1,5,2,5\n", "line 2 .* decimal commas"),
        (HEADER + "a.png,1,2\nb.png,,2\n", "line 3 .* has no pan_deg"),
        (HEADER + "a.png,nan,2\n", "line 2, pan_deg: 'nan' is not a number"),
        (HEADER + "a.png,1 rad,2\n", "'1 rad' is not a number of degrees"),
        (HEADER + "a.png,1,1e999\n", "beyond 3600 degrees"),
        (HEADER + "a.png,1,2\n", "2 to 500 pictures, not 1"),
        (HEADER + "a.png,1,2\n" * (MOST_PICTURES + 1), "2 to 500 pictures, not 501"),
        (TWO + "\n" * MOST_BYTES, "larger than a table may be"),
        (TWO.encode("utf-16"), "CSV UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(TableError, match=f"table.csv: .*{cause}"):
        read_table(table(tmp_path, text))


def test_every_missing_picture_is_named_before_any_is_read(tmp_path):
    with pytest.raises(TableError, match=r"missing .*a\.png \(line 2\), b\.png \(line 3\)"):
        read_pictures(read_table(table(tmp_path, TWO)).rows)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_text("words"), "cannot be read"),
        (lambda path: cv2.imwrite(str(path), noise(96)), "is 96x64 but others are 80x64"),
        (lambda path: cv2.imwrite(str(path), noise(80, 20)), "is under 64 pixels"),
        (lambda path: Image.new("1", (9000, 8000)).save(path), "is larger than .* 64 megapixels"),
    ],
)
def test_a_bad_picture_is_named_from_its_header(tmp_path, write, cause):
    cv2.imwrite(str(tmp_path / "a.png"), noise())
    write(tmp_path / "b.png")
    with pytest.raises(TableError, match=f"b.png {cause}"):
        read_pictures(read_table(table(tmp_path, TWO)).rows)


def test_a_jpeg_that_was_cut_off_is_named(tmp_path):
    whole = cv2.imencode(".jpg", noise())[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(whole)
    (tmp_path / "b.jpg").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(TableError, match=r"b\.jpg cannot be read"):
        list(read_pictures(read_table(table(tmp_path, TWO.replace("png", "jpg"))).rows))


@pytest.mark.parametrize(("tags", "shape"), [((6, 6), (80, 64, 3)), ((6, 1), (64, 80, 3))])
def test_orientation_tags_count_only_if_they_agree(tmp_path, tags, shape):
    for name, orientation in zip("ab", tags, strict=True):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(noise()).save(tmp_path / f"{name}.jpg", exif=exif)
    frames = read_pictures(read_table(table(tmp_path, TWO.replace("png", "jpg"))).rows)
    assert [frame.shape for frame in frames] == [shape, shape]
