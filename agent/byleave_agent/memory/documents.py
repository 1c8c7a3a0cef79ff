"""An ingested document, as passages that are short enough for a prompt."""

from collections.abc import Iterator

from byleave_agent.memory.store import Store, storable

LONGEST_PASSAGE = 1000


def passages(text: str) -> Iterator[str]:
    """Paragraphs stay together where they fit, and a heading starts a new passage. Code keeps its indents."""
    passage, lines = "", map(str.rstrip, storable(text).splitlines())
    for paragraph in filter(None, (each.strip("\n") for each in "\n".join(lines).split("\n\n"))):
        is_heading = paragraph.startswith(("#", "[page ")) and len(passage) > LONGEST_PASSAGE // 5
        if passage and (is_heading or len(passage) + len(paragraph) + 2 > LONGEST_PASSAGE):
            yield passage
            passage = ""
        start = 0
        while len(paragraph) - start > LONGEST_PASSAGE:
            half, end = start + LONGEST_PASSAGE // 2, start + LONGEST_PASSAGE
            gap = next((at for mark in "\n " if (at := paragraph.rfind(mark, half, end)) > 0), None)
            yield paragraph[start : gap or end]
            start = gap + 1 if gap else end
        passage = f"{passage}\n\n{paragraph[start:]}".lstrip("\n")
    if passage:
        yield passage


def ingest(store: Store, path: str, stamp: str, text: str) -> int:
    """Take the place of what the file held before. Gives the number of passages."""
    store.delete(store.entries("kind = 'document' and origin = ?", path))
    if ids := {store.put("document", "file", passage, path) for passage in passages(text)}:
        store.rows("replace into documents values (?, ?)", path, stamp)
    return len(ids)
