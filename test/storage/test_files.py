"""Replacing files."""

import os

from learn_to_look.storage import files


def test_a_pipe_behind_a_link_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "report.html").symlink_to(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write(link, b"page")
        assert reader.read() == b"page"
    assert pipe.is_fifo() and link.is_symlink()
