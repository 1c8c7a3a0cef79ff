import base64
import io
import json
import zipfile

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from faults.fuzzing import damaged_bytes, rounds


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, f'<root xmlns="urn:a" xmlns:r="urn:r">{xml}</root>')
    return buffer.getvalue()


def pdf(password=None):
    writer, content = PdfWriter(), StreamObject()
    content.set_data(b"BT /F1 12 Tf 10 10 Td (Plum harvest) Tj ET")
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Helvetica")}
    )
    page = writer.add_blank_page(200, 200)
    page[NameObject("/Resources")] = DictionaryObject(
        {NameObject("/Font"): DictionaryObject({NameObject("/F1"): font})}
    )
    page.replace_contents(content)
    writer.add_blank_page()
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


WORD = "<p><r><t>Pl</t></r><r><t>um</t><tab/><delText>old</delText><t>4</t></r></p>"
TABLE = "<tbl><tr><tc><p><t>a</t></p></tc><tc><p><t>b</t></p></tc></tr></tbl>"
SLIDES = {
    "ppt/presentation.xml": '<list><sldId id="9" r:id="b"/><sldId id="8" r:id="a"/></list>',
    "ppt/_rels/presentation.xml.rels": '<R Id="a" Target="s/1.xml"/><R Id="b" Target="/ppt/s/2.xml"/>',
    "ppt/s/1.xml": "<p><t>last</t></p>",
    "ppt/s/2.xml": "<p><t>first</t></p>",
}
SHEETS = {
    "xl/workbook.xml": '<sheets><sheet name="May" r:id="a"/></sheets>',
    "xl/_rels/workbook.xml.rels": '<R Id="a" Target="1.xml"/>',
    "xl/sharedStrings.xml": "<si><t>plums</t></si>",
    "xl/1.xml": '<row><c r="A1" t="s"><v>0</v></c><c r="C1"><f>2*2</f><v>4</v></c></row>',
}
NOTEBOOK = {
    "cells": [{"cell_type": "code", "source": ["6", "*7"], "outputs": [{"data": {"text/plain": "42"}}]}]
}
DOCUMENTS = {
    "a.PDF": (pdf(), ["[page 1 of 2]", "Plum harvest", "[page 2 of 2]", "[no text: the page may be a scan]"]),
    "a.docx": (zipped({"word/document.xml": WORD + TABLE}), ["Plum\t4", "a\tb"]),
    "a.pptx": (zipped(SLIDES), ["[slide 1]", "first", "[slide 2]", "last"]),
    "a.xlsx": (zipped(SHEETS), ["[sheet May]", "plums\t\t4"]),
    "a.odt": (zipped({"content.xml": "<h>Ripe <span>red</span> plums</h>"}), ["Ripe red plums"]),
    "a.txt": ("Crème\n".encode("utf-16"), ["Crème"]),
    "a.ipynb": (json.dumps(NOTEBOOK), ["[cell 1: code]", "6*7", "[output]", "42"]),
    "a.html": ("<script>no()</script><p>Plums &amp; pears</p>", ["Plums & pears"]),
    "a.csv": ("\ufeffa,b\r\n", ["a,b"]),
}
REFUSED = {
    "cut.pdf": (pdf()[:100], "damaged"),
    "locked.pdf": (pdf("made-up"), "password"),
    "text.docx": ("text", "not a .docx"),
    "list.ipynb": ("[]", "damaged"),
    "old.doc": (b"\xd0\xcf\0", "not known"),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_text_is_extracted(folder, name):
    folder.put(name, DOCUMENTS[name][0])
    assert folder.lines("document_extract", path=name) == DOCUMENTS[name][1]


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_document_gets_its_reason(folder, name):
    folder.put(name, REFUSED[name][0])
    assert REFUSED[name][1] in folder.refusal("document_extract", path=name)


def test_extraction_is_bounded(folder):
    folder.put("a.txt", "é" * 100)
    outcome = folder.call("document_extract", path="a.txt", max_bytes=5)
    assert (outcome.output, outcome.notes) == ("éé", ("The text was cut at 5 bytes.",))
    folder.put("a.docx", zipped({"word/document.xml": " " * (64 << 20)}))
    assert "64 MiB" in folder.refusal("document_extract", path="a.docx")


def sent(folder, name):
    image = folder.call("read_image", path=name).data["image"]
    return image["media_type"], base64.b64decode(image["base64"])


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_a_small_image_goes_as_it_is_whatever_its_name(folder, kind):
    Image.new("RGB", (30, 20), "red").save(folder.root / "a.png", kind)
    assert sent(folder, "a.png") == (f"image/{kind}", (folder.root / "a.png").read_bytes())


def test_a_large_photo_is_scaled_and_turned_upright(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4000, 100)).save(folder.root / "a.jpg", exif=exif)
    media_type, data = sent(folder, "a.jpg")
    assert (media_type, Image.open(io.BytesIO(data)).size) == ("image/jpeg", (50, 2000))


def test_a_bad_image_gets_its_reason(folder):
    Image.new("1", (8000, 8000)).save(folder.root / "vast.png")
    Image.effect_noise((99, 99), 50).save(folder.root / "cut.png")
    folder.put("cut.png", (folder.root / "cut.png").read_bytes()[:500])
    folder.put("a.svg", "<svg/>")
    assert "50 million pixels" in folder.refusal("read_image", path="vast.png")
    assert "damaged" in folder.refusal("read_image", path="cut.png")
    assert "not a PNG" in folder.refusal("read_image", path="a.svg")


def test_a_damaged_file_gives_its_content_or_a_reason(folder):
    files = [("document_extract", name, data) for name, (data, _) in DOCUMENTS.items()]
    files += [("list_symbols", "a.py", "class Crate:\n    def weigh(self, é): pass\n")]
    (turned := Image.Exif())[0x0112] = 6
    for kind in ("PNG", "JPEG", "GIF", "WEBP"):
        Image.new("RGB", (9, 5), "red").save(buffer := io.BytesIO(), kind, exif=turned)
        files += [("read_image", "a.png", buffer.getvalue())] * 2
    read = set()
    for chance in rounds(400):
        tool, name, data = chance.choice(files)
        folder.put(name, damaged_bytes(data if isinstance(data, bytes) else data.encode(), chance))
        outcome = folder.call(tool, path=name)
        assert outcome.ok or outcome.output.startswith(f"{name}: ")
        read.add((tool, outcome.ok))
    assert len(read) >= 5


def test_a_gif_that_is_cut_anywhere_gives_its_first_frame_or_a_reason(folder):
    first, second = (Image.new("RGB", (2, 2), colour) for colour in ("red", "blue"))
    first.save(buffer := io.BytesIO(), "GIF", save_all=True, append_images=[second], duration=50)
    for size in range(buffer.tell()):
        folder.put("a.gif", buffer.getvalue()[:size])
        assert folder.call("read_image", path="a.gif").output.startswith("a.gif: ")
