"""What git's refs and index mean, apart from how they happen to be stored. See gitformat-index(5)."""

import re
import struct

_PACKED = re.compile(rb"^([0-9a-f]{40,64}) (refs(?:/[^./\n\0][^/\n\0]*)+)\n(?:\^[0-9a-f]+\n)?", re.M)
"""A job may have written the file, and undo makes paths of its names. No part of one begins with a dot."""
_SWITCH = re.compile(rb"\tcheckout: moving from (\S+) to ")
_EXTENDED, _STAGE = 0x4000, 0x3000

Staged = tuple[bytes, bytes, bytes, int]
"""A name, its mode, its object and its stage in a merge."""


def packed_refs(data: bytes | None) -> dict[bytes, bytes]:
    return {found[2]: found[1] for found in _PACKED.finditer(data or b"")}


def without_packed(data: bytes, names: set[bytes]) -> bytes:
    return _PACKED.sub(lambda found: b"" if found[2] in names else found[0], data)


def first_switched_from(reflog: bytes) -> bytes | None:
    """What HEAD held before the first switch that these lines of its reflog tell of."""
    if not (found := _SWITCH.search(reflog)):
        return None
    return found[1] if re.fullmatch(rb"[0-9a-f]{40,64}", found[1]) else b"ref: refs/heads/" + found[1]


def index_entries(data: bytes | None, config: bytes | None) -> set[Staged]:
    """Equal for two indexes that stage the same, whatever file times they have cached."""
    id_bytes = 32 if re.search(rb"(?i)objectformat\s*=\s*sha256", config or b"") else 20
    try:
        return set(_entries(data, id_bytes)) if data else set()
    except (struct.error, ValueError, IndexError):
        return {(b"", b"", data or b"", 0)}


def _entries(data: bytes, id_bytes: int) -> list[Staged]:
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    entries, at, name = [], 12, b""
    for _ in range(count):
        start, (flags,) = at, struct.unpack_from(">H", data, at + 40 + id_bytes)
        at += 42 + id_bytes + (2 if flags & _EXTENDED else 0)
        if version == 4:  # A name is given as what to cut from the last one, and what to add.
            cut = data[at] & 0x7F
            while data[at] & 0x80:
                at += 1
                cut = (cut + 1) << 7 | data[at] & 0x7F
            at += 1
            name = name[: len(name) - cut] + data[at : (end := data.index(0, at))]
            at = end + 1
        else:
            name = data[at : (end := data.index(0, at))]
            at = start + (end - start + 8) // 8 * 8
        entries.append(
            (name, data[start + 24 : start + 28], data[start + 40 : start + 40 + id_bytes], flags & _STAGE)
        )
    if data[at : at + 4] == b"link":  # The rest of a split index is in another file.
        raise ValueError
    return entries
