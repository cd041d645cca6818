"""Writing a URDF loses nothing."""

import pytest

from learn_to_look.storage.urdf import write_urdf


def test_each_earlier_urdf_is_kept(tmp_path):
    path, texts = tmp_path / "robot.urdf", [f'<robot name="{name}"/>' for name in "abbc"]
    kept = [write_urdf(path, text) for text in texts]
    assert [name and name.read_text() for name in kept] == [None, texts[0], None, texts[1]]
    assert path.read_text() == texts[3]


@pytest.mark.parametrize(
    ("name", "content"),
    [("robot.urdf", "<robot><xacro:arm/></robot>"), ("package.xml", "<package/>"), ("a.xacro", "")],
)
def test_another_kind_of_file_stays(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=name):
        write_urdf(tmp_path / name, "<robot/>")
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]
