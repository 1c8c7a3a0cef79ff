"""The names of the host's devices, and those that no rule can give."""

import fnmatch
import re

from byleave_policies.rules import Rule

_NAME = r"/dev(/(?!\.)[^/\0\s]+)+"
_NEVER = {
    "It is a terminal or an input device, where a job could answer its own questions.": (
        r"tty[0-9]*|console|ptmx|pts/.*|vcs.*|input/.*|uinput|uhid|hidraw.*"
    ),
    "It gives the machine's memory or a disk, past every rule on paths.": (
        r"k?mem|port|snapshot|(sg|ng|nvme|mtd|dax|mmcblk).*|(bsg|mapper|raw)/.*"
    ),
}


def checked(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise ValueError('A device is named by its path in /dev, such as "/dev/nvidia*".')
    return text


def matches(pattern: str, path: str) -> bool:
    """A wildcard stays within one name, and a folder covers what is in it."""
    wanted, names = pattern.split("/"), path.split("/")
    return len(wanted) <= len(names) and all(map(fnmatch.fnmatchcase, names, wanted))


def never_given(path: str) -> list[Rule]:
    reasons = (why for why, names in _NEVER.items() if re.fullmatch(f"/dev/({names})", path))
    return [Rule("deny", "device", path, "built-in", "built-in", why) for why in reasons]
