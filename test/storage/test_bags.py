"""Bags of each format, whole and cut off."""

import pytest
from bags import Writer, footage

from learn_to_look.storage.bags import Bag

STORAGES = ["mcap", "sqlite3", "ros1"]


def write(folder, storage):
    readings, frames = footage("sweep")
    return Writer(folder, storage).joints(readings[:160]).images(frames[:40]).close()


def read(path):
    bag = Bag(path)
    return list(bag.messages(lambda topic, _: topic == "/image_raw")), bag


@pytest.mark.parametrize("storage", STORAGES)
def test_the_wanted_messages_come_in_order(tmp_path, storage):
    messages, bag = read(write(tmp_path, storage))
    assert not bag.cut_off
    pictures = [bag.read(message).data.tobytes() for message in messages]
    assert pictures == [picture.tobytes() for _, picture in footage("sweep").frames[:40]]


@pytest.mark.parametrize("storage", STORAGES)
def test_a_bag_that_is_cut_off_gives_what_it_holds(tmp_path, storage):
    whole, _ = read(path := write(tmp_path, storage))
    file = path if path.is_file() else max(path.iterdir(), key=lambda each: each.stat().st_size)
    file.write_bytes(file.read_bytes()[: int(0.7 * file.stat().st_size)])
    for source in {path, file}:
        messages, bag = read(source)
        assert bag.cut_off
        assert 23 <= len(messages) <= 28  # a chunk holds five
        assert messages == whole[: len(messages)]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_recorder_that_was_killed_leaves_no_metadata(tmp_path, storage):
    whole, _ = read(path := write(tmp_path, storage))
    (path / "metadata.yaml").unlink()
    assert read(path)[0] == whole


@pytest.mark.parametrize("name", ["notes.bag", "notes.mcap", "notes.db3"])
@pytest.mark.parametrize("content", [b"", b"words, and no more than words"])
def test_another_kind_of_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} does not begin as a bag does"):
        read(tmp_path / name)
