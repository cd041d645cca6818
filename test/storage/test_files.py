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


def test_a_backup_keeps_the_files_mode_and_is_not_written_through_a_link(tmp_path):
    path, backup, other = (tmp_path / name for name in ("file", "file.previous", "other"))
    path.write_bytes(b"old")
    path.chmod(0o600)
    other.write_bytes(b"other")
    backup.symlink_to(other)
    files.write(path, b"new", backup)
    assert [each.read_bytes() for each in (path, backup, other)] == [b"new", b"old", b"other"]
    assert backup.stat().st_mode & 0o777 == 0o600
