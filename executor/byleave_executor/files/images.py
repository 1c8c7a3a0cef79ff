"""`read_image`: an image that is checked, and made small enough for a model."""

import base64
import io
import warnings

from PIL import Image, ImageOps, UnidentifiedImageError

from byleave_executor.files.opening import load
from byleave_executor.files.report import Refusal, shown
from byleave_executor.protocol import FileJob, FileOutcome

FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
MAX_IMAGE_FILE = 20 << 20
MAX_PIXELS = 50_000_000
MAX_SIDE = 2000
MAX_SENT = 3 << 20


def read_image(job: FileJob) -> FileOutcome:
    path = job.args["path"]
    data = load(path, MAX_IMAGE_FILE)
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(io.BytesIO(data), formats=FORMATS) as image:
                size = image.size
                data, kind, sent = _fitted(image, data)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise Refusal(f"The image is over the limit of {MAX_PIXELS // 10**6} million pixels.", path) from None
    except UnidentifiedImageError:
        raise Refusal("This is not a PNG, JPEG, GIF or WebP image.", path) from None
    except Exception as error:  # A decoder can fail on a damaged file in any way.
        raise Refusal(f"The image is damaged: {error}.", path) from None
    scaled = f", shown at {sent[0]}x{sent[1]}" if sent != size else ""
    found = {"media_type": f"image/{kind.lower()}", "base64": base64.b64encode(data).decode()}
    return FileOutcome(
        True, f"{shown(path, job)}: {size[0]}x{size[1]} pixels{scaled}.\n", data={"image": found}
    )


def _fitted(image: Image.Image, data: bytes) -> tuple[bytes, str, tuple[int, int]]:
    """The bytes to send, with their format and size: the file itself, if a model can take that."""
    kind = image.format or ""
    plain = kind in FORMATS and not getattr(image, "is_animated", False)
    upright = image.getexif().get(0x0112, 1) == 1
    if plain and upright and max(image.size) <= MAX_SIDE and len(data) <= MAX_SENT:
        image.load()
        return data, kind, image.size
    if image.mode in ("1", "P") or image.mode.startswith("I"):
        image = image.convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image = ImageOps.exif_transpose(image).convert("RGBA")
    if kind in ("PNG", "GIF", "WEBP") and len(data := _encoded(image, "PNG")) <= MAX_SENT:
        return data, "PNG", image.size
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return _encoded(flat, "JPEG"), "JPEG", image.size


def _encoded(image: Image.Image, kind: str) -> bytes:
    image.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()
