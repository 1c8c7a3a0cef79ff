import os

import pytest

from byleave_broker.base.safe_files import open_folder


def test_a_folder_that_is_removed_as_it_is_opened_is_missing_and_no_symlink(tmp_path, monkeypatch):
    def open_and_remove(path, flags, real=os.open):
        descriptor = real(path, flags)
        os.rmdir(path)
        return descriptor

    (folder := tmp_path / "a").mkdir()
    with monkeypatch.context() as patch, pytest.raises(FileNotFoundError):
        patch.setattr(os, "open", open_and_remove)
        open_folder(str(folder))
    (tmp_path / "a (deleted)").mkdir()
    folder.symlink_to("a (deleted)")
    with pytest.raises(OSError, match="replaced by a symlink"):
        open_folder(str(folder))
