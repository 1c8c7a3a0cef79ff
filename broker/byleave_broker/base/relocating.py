"""Makes an installed environment name a copy of its project, so that it runs the copy's code."""

import os
import re

MOST_BYTES = 1 << 20
"""A larger file is no script or search path."""

_INSTALLED = re.compile(r"/(site-packages|node_modules/\.bin)/[^/]+$")


def is_installed(path: str) -> bool:
    """Whether it is a script or a search path of an environment."""
    top, is_script, _ = path.rpartition("/bin/")
    return bool(_INSTALLED.search(path)) or bool(is_script and os.path.lexists(f"{top}/pyvenv.cfg"))


def with_folder_moved(text: str, old: str, new: str) -> str:
    """`text`, with `new` in each path that starts with the folder `old`."""
    return re.sub(rf"(?<![\w/.-]){re.escape(old)}(?![\w.-])", lambda _: new, text)


def moved(content: bytes, old: str, new: str) -> bytes:
    """The same for a file's content. A binary one stays as it is."""
    return content if b"\0" in content else os.fsencode(with_folder_moved(os.fsdecode(content), old, new))
