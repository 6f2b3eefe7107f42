import errno

import pytest

from npusim import InputError
from npusim.base.files import replacing


def write_then_fail(path, error):
    with replacing(path) as file:
        file.write(b"half")
        raise error


@pytest.mark.parametrize(
    ("error", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "disk full"), InputError)],
)
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, error, raised):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    with pytest.raises(raised):
        write_then_fail(path, error)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_and_the_files_mode_survive(tmp_path):
    path, link = tmp_path / "old", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
