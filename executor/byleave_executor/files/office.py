"""The text of Word, PowerPoint, Excel and OpenDocument files, which are all zipped XML."""

import posixpath
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from byleave_executor.files.report import Refusal

MAX_PART = 64 << 20
MAX_COLUMNS = 16_384
_BREAKS = {"tab": "\t", "br": "\n", "cr": "\n", "line-break": "\n", "s": " "}
_NOT_TEXT = {"pPr", "delText", "instrText", "Fallback", "rPh", "posOffset", "align", "tracked-changes"}


def word(archive: zipfile.ZipFile) -> Iterator[str]:
    return _paragraphs(_part(archive, "word/document.xml"))


def open_document(archive: zipfile.ZipFile) -> Iterator[str]:
    return _paragraphs(_part(archive, "content.xml"))


def slides(archive: zipfile.ZipFile) -> Iterator[str]:
    for number, (_, slide) in enumerate(_listed(archive, "ppt/presentation.xml", "sldId"), 1):
        yield f"[slide {number}]"
        yield from _paragraphs(slide)


def sheets(archive: zipfile.ZipFile) -> Iterator[str]:
    shared = "xl/sharedStrings.xml"
    strings = [_inline(each) for each in _part(archive, shared)] if shared in archive.namelist() else []
    for entry, sheet in _listed(archive, "xl/workbook.xml", "sheet"):
        yield f"[sheet {entry.get('name')}]"
        for row in sheet.iterfind(".//{*}row"):
            cells: list[str] = []
            for cell in row.iterfind("{*}c"):
                cells += [""] * (_column(cell.get("r", "")) - 1 - len(cells))
                value = cell.findtext("{*}v") or "".join(map(_inline, cell.iterfind("{*}is")))
                cells.append(" ".join((strings[int(value)] if cell.get("t") == "s" else value).split()))
            if any(cells):
                yield "\t".join(cells).rstrip("\t")


def _column(reference: str) -> int:
    """3 for C7."""
    number = 0
    for letter in reference.rstrip("0123456789")[:3]:
        number = number * 26 + ord(letter) - ord("A") + 1
    return min(number, MAX_COLUMNS)


def _part(archive: zipfile.ZipFile, name: str) -> Element:
    if archive.getinfo(name).file_size > MAX_PART:
        raise Refusal(f"A part of the document unpacks to over the limit of {MAX_PART >> 20} MiB.")
    with archive.open(name) as part:
        return ElementTree.parse(part).getroot()


def _listed(archive: zipfile.ZipFile, index: str, tag: str) -> Iterator[tuple[Element, Element]]:
    """Each entry of the part `index`, with the part that it points to. File names do not give the order."""
    folder, name = posixpath.split(index)
    targets = {
        each.get("Id"): each.get("Target", "") for each in _part(archive, f"{folder}/_rels/{name}.rels")
    }
    for entry in _part(archive, index).iterfind(f"./*/{{*}}{tag}"):
        key = next((value for attribute, value in entry.items() if attribute.endswith("}id")), None)
        yield entry, _part(archive, posixpath.normpath(posixpath.join(folder, targets[key])).lstrip("/"))


def _paragraphs(element: Element) -> Iterator[str]:
    name = _name(element)
    if name in ("p", "h"):
        yield _inline(element)
    elif name in ("tr", "table-row"):
        cells = []
        for cell in element:
            if _name(cell) in ("tc", "table-cell", "covered-table-cell"):
                repeats = next(
                    (int(n) for key, n in cell.items() if key.endswith("}number-columns-repeated")), 1
                )
                cells += [" ".join(_paragraphs(cell))] * min(repeats, 256)
        yield "\t".join(cells).rstrip("\t")
    elif name not in _NOT_TEXT:
        for child in element:
            yield from _paragraphs(child)


def _inline(element: Element) -> str:
    name = _name(element)
    if name in _NOT_TEXT:
        return ""
    inner = "".join(_inline(child) + (child.tail or "") for child in element)
    return _BREAKS.get(name, element.text or "") + inner


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
