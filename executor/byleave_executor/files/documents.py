"""`document_extract`: the text of a rich file, whose format is told by its name."""

import base64
import codecs
import io
import json
import logging
import os
import zipfile
from collections.abc import Callable, Iterator

from byleave_executor.files import office, opening
from byleave_executor.files.report import Refusal, as_text, clip
from byleave_executor.protocol import FileJob, FileOutcome

_ZIPPED: dict[str, Callable[[zipfile.ZipFile], Iterator[str]]] = {
    ".docx": office.word,
    ".pptx": office.slides,
    ".xlsx": office.sheets,
    **dict.fromkeys((".odt", ".odp", ".ods"), office.open_document),
}


def document_extract(job: FileJob) -> FileOutcome:
    path = job.args["path"]
    data, suffix = opening.load(path), os.path.splitext(path)[1].lower()
    room = min(job.args.get("max_bytes") or job.output_bytes, job.output_bytes)
    parts, size = [], 0
    try:
        for part in _parts(data, suffix):
            parts.append(clip(part, room + 4) + "\n")
            if (size := size + len(parts[-1].encode())) > room:
                break
    except Refusal as refusal:
        raise Refusal(str(refusal), path) from None
    except Exception as error:  # A parser can fail on a damaged file in any way.
        raise Refusal(f"This is damaged, or is not a {suffix} file ({str(error)[:200]}).", path) from None
    notes = (f"The text was cut at {room:,} bytes.",) if size > room else ()
    return FileOutcome(True, clip("".join(parts), room), notes)


def _parts(data: bytes, suffix: str) -> Iterator[str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if suffix in _ZIPPED:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from _ZIPPED[suffix](archive)
    elif suffix == ".pdf":
        yield from _pdf(data)
    elif suffix == ".ipynb":
        yield from _notebook(data)
    elif opening.is_binary(data):
        raise Refusal(f"The format is not known. Those known are text, .pdf, {', '.join(_ZIPPED)}.")
    elif suffix in (".html", ".htm", ".xhtml"):
        yield _html(data)
    else:
        yield as_text(data).removeprefix("\ufeff").removesuffix("\n")


def _pdf(data: bytes) -> Iterator[str]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Refusal("The PDF needs a password.")
    for number, page in enumerate(reader.pages, 1):
        yield f"[page {number} of {len(reader.pages)}]"
        yield page.extract_text().strip() or "[no text: the page may be a scan]"


def _notebook(data: bytes) -> Iterator[str]:
    for number, cell in enumerate(json.loads(data)["cells"], 1):
        yield f"[cell {number}: {cell['cell_type']}]"
        yield "".join(cell["source"]).rstrip()
        for output in cell.get("outputs", ()):
            error = f"{output['ename']}: {output.get('evalue')}" if "ename" in output else ""
            if text := "".join(output.get("text") or output.get("data", {}).get("text/plain") or error):
                yield f"[output]\n{text.rstrip()}"


def _html(data: bytes) -> str:
    from byleave_executor.files.html import convert_html

    args = {"base64": base64.b64encode(data), "charset": None, "mode": "markdown", "url": ""}
    return convert_html(FileJob("convert_html", args, "/")).output.rstrip()
