"""The language of a source file, by its name. Asking loads no parser."""

import os

_BY_SUFFIX = {
    **dict.fromkeys((".py", ".pyi"), "python"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
    ".rs": "rust",
    ".go": "go",
}


def language_of(path: str) -> str | None:
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())
