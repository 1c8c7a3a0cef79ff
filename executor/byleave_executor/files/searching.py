"""`glob` and `grep`."""

import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from byleave_executor.files import opening
from byleave_executor.files.report import Refusal, as_text, counted, joined, shown, take
from byleave_executor.files.walking import Walk
from byleave_executor.protocol import FileJob, FileOutcome

BLOCK = 1 << 18
MAX_LINE = 8 << 20
"""A longer line is searched in pieces."""
SHOWN_OF_LINE = 400
MAX_ALTERNATIVES = 256


def results(
    job: FileJob, lines: Iterable[str], walk: Walk, nothing: str, most: int | None = None
) -> FileOutcome:
    """The outcome of a search. It stops as soon as there is more than can be shown."""
    taken, cut = take(itertools.islice(lines, most and most + 1), job.output_bytes)
    notes: tuple[str, ...] = ()
    if cut or (most and len(taken) > most):
        taken = taken[:most]
        notes = (f"There is more than the {counted(len(taken), 'result')} shown. Narrow the search.",)
    output = joined(taken or [nothing])
    return FileOutcome(True, output, (*notes, *walk.notes(found=bool(taken))), {"count": len(taken)})


def glob(job: FileJob) -> FileOutcome:
    start, walk = job.args["path"], Walk(job)
    names = [name for name in job.args["pattern"].split("/") if name not in ("", ".")] or ["*"]
    fixed = list(itertools.takewhile(lambda name: not re.search(r"[*?\[{\\]", name), names[:-1]))
    pattern, folder = "/".join(names[len(fixed) :]), os.path.join(start, *fixed)
    os.close(opening.open_path(start, os.O_PATH | os.O_DIRECTORY))
    matches, skip = _matcher(pattern), len(os.path.join(folder, ""))
    depth = None if "**" in pattern else pattern.count("/") + 1
    only_folders = job.args["pattern"].endswith("/")

    def found() -> Iterator[str]:
        if any(f"{folder}/".startswith(f"{mask}/") for mask in job.hidden):
            walk.withheld["folder"] += 1
        elif os.path.isdir(folder):
            for entry in walk.entries(folder, max_depth=depth):
                match = matches(entry.path[skip:]) and (entry.kind == "folder" or not only_folders)
                if entry.masked and (match or (entry.kind == "folder" and entry.depth != depth)):
                    walk.withhold(entry)
                elif match:
                    yield shown(entry.path, job) + ("/" if entry.kind == "folder" else "")

    nothing = "No matches." if depth is None else "No matches. Only **/ looks deeper."
    if re.search(r"(?<!\\)\[", pattern):
        nothing += " For a [ in a name, write \\[."
    return results(job, found(), walk, nothing)


def _matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob as globs

    try:
        flags = globs.GLOBSTAR | globs.DOTGLOB | globs.BRACE
        return globs.compile(pattern, flags=flags, limit=MAX_ALTERNATIVES).match
    except Exception as error:  # The library's errors share no narrower base.
        raise Refusal(f"The glob cannot be used: {error}.") from None


def grep(job: FileJob) -> FileOutcome:
    args, walk = job.args, Walk(job)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", FutureWarning)  # Python would misread [[:alpha:]] with a warning.
            expression = re.compile(args["pattern"])
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        raise Refusal(f"The pattern is not a Python regular expression: {error}.") from None
    include = (args.get("include") or "*").removeprefix("./")
    wanted = _matcher(include if "/" in include else f"**/{include}") if args.get("include") else bool

    def found() -> Iterator[str]:
        for path in walk.files(args["path"], wanted):
            try:
                with opening.open_file(path) as file:
                    yield from _matches(file, expression, shown(path, job), path == args["path"])
            except (OSError, Refusal):
                if path == args["path"]:
                    raise
                walk.unreadable += 1

    nothing = "No matches."
    if "\n" in args["pattern"] or "\\n" in args["pattern"]:
        nothing += " Each line is searched by itself, without its line ending."
    return results(job, found(), walk, nothing, args.get("max_results", 200))


def _matches(file: BinaryIO, expression: re.Pattern[str], name: str, named: bool) -> Iterator[str]:
    literal = b"" if re.search(r"[][\\.^$*+?{}|()]", expression.pattern) else expression.pattern.encode()
    block, number = file.read(BLOCK).removeprefix(b"\xef\xbb\xbf"), 1
    if not named and opening.is_binary(block):
        return
    opening.require_text(block, name)
    while block:
        block += file.readline(MAX_LINE)
        if literal in block:
            lines = as_text(block).replace("\r\n", "\n").removesuffix("\n").split("\n")
            for index in itertools.compress(itertools.count(), map(expression.search, lines)):
                yield f"{name}:{number + index}:{_excerpt(lines[index], expression)}"
        number += block.count(b"\n")
        block = file.read(BLOCK)


def _excerpt(line: str, expression: re.Pattern[str]) -> str:
    if len(line) <= SHOWN_OF_LINE or not (match := expression.search(line)):
        return line
    start = max(0, match.start() - SHOWN_OF_LINE // 4)
    end = start + SHOWN_OF_LINE
    return ("…" if start > 0 else "") + line[start:end] + ("…" if end < len(line) else "")
