"Files are written whole, and stand where the old ones stood."

import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from acat_ascm.api.folder import check_destination
from acat_ascm.core.messages import InputError
from acat_ascm.core.writing import replacing, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "notes.txt").write_bytes(b"old")
    path.chmod(mode)
    write_atomically(path, b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


@posix
@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(tmp_path, exists):
    (tmp_path / "elsewhere").mkdir()
    (link := tmp_path / "link.txt").symlink_to(target := tmp_path / "elsewhere/notes.txt")
    if exists:
        target.write_bytes(b"old")
    write_atomically(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new"


@posix
def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"new")
        assert reader.read() == b"new" and pipe.is_fifo()


def test_abandoned_drafts_are_cleared_and_one_in_use_is_not(tmp_path):
    with replacing(tmp_path / "slow.txt") as slow:
        slow.write(b"slow")
        (tmp_path / ".saving-killed").mkdir()
        (tmp_path / ".saving-killed/quick.txt").write_bytes(b"qu")
        write_atomically(tmp_path / "quick.txt", b"quick")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"slow.txt": b"slow", "quick.txt": b"quick"}


@pytest.mark.parametrize(
    "write", [lambda path: write_atomically(path, b""), lambda path: check_destination(path, False)]
)
def test_a_folder_that_denies_writing_is_asked_once(write, tmp_path, monkeypatch):
    "On Windows, tempfile takes a denial for a name that is in use, and tries two billion others."
    asked = []

    def deny(path, *_, **__):
        asked.append(Path(path))
        assert len(asked) < 3
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises((InputError, PermissionError), match="Permission denied"):
        patch.setattr("tempfile._os", SimpleNamespace(**vars(os) | {"name": "nt", "open": deny, "mkdir": deny}))
        patch.setattr(os, "open", deny)
        write(tmp_path / "new")
    assert len(asked) == 1
