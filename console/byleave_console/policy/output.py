"""Saves a file that Byleave proposes."""

import os

from byleave_broker.api.errors import UsageError


def save_new(path: str, text: str, *, force: bool) -> None:
    """Never through a symlink, which a cloned repository may have put there."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | (os.O_TRUNC if force else os.O_EXCL)
    try:
        with open(os.open(path, flags, 0o666), "w", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} already exists. To replace it, add --force.") from None
    except OSError as error:
        why = "it is a symlink" if os.path.islink(path) else error.strerror
        raise UsageError(f"Cannot write {path}: {why}.") from None
