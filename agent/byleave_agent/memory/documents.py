"""An ingested document, as passages that are short enough for a prompt."""

from collections.abc import Iterator

from byleave_agent.memory.store import Store, one_line

LONGEST_PASSAGE = 1000


def passages(text: str) -> Iterator[str]:
    """Paragraphs stay together where they fit, and a heading starts a new passage."""
    passage = ""
    for paragraph in filter(None, map(one_line, "\n".join(map(str.strip, text.splitlines())).split("\n\n"))):
        is_heading = paragraph.startswith(("#", "[page ")) and len(passage) > LONGEST_PASSAGE // 5
        if passage and (is_heading or len(passage) + len(paragraph) >= LONGEST_PASSAGE):
            yield passage
            passage = ""
        start = 0
        while len(paragraph) - start > LONGEST_PASSAGE:
            space = paragraph.rfind(" ", start + 1, start + LONGEST_PASSAGE)
            end = space if space > 0 else start + LONGEST_PASSAGE
            yield paragraph[start:end].strip()
            start = end
        passage = f"{passage} {paragraph[start:]}".strip()
    if passage:
        yield passage


def ingest(store: Store, path: str, stamp: str, text: str) -> int:
    """Take the place of what the file held before. Gives the number of passages."""
    store.delete(store.entries("kind = 'document' and origin = ?", path))
    if ids := {store.put("document", "file", passage, path) for passage in passages(text)}:
        store.rows("replace into documents values (?, ?)", path, stamp)
    return len(ids)
