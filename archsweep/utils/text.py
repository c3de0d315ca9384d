"""Read input files as bytes or text, within a size limit."""

import io
from pathlib import Path

from archsweep.utils.errors import InputError

MAX_BYTES = 200_000_000

# A short file has too little text to distinguish all known code pages, so the candidates are
# Unicode and the code page of Western Windows.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`. Raise InputError if it is unreadable or exceeds `MAX_BYTES`."""
    try:
        with Path(path).open("rb") as file:
            # A pipe reports no size, so the read is bounded too.
            if Path(path).stat().st_size <= MAX_BYTES:
                content = file.read(MAX_BYTES + 1)
                if len(content) <= MAX_BYTES:
                    return content
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    raise InputError(f"{path}: the file is larger than the limit of {MAX_BYTES // 10**6} MB")


def read_text(path: Path) -> str:
    """Return the text of `path` (UTF-8, UTF-16, UTF-32 or Windows-1252), with LF line endings."""
    from charset_normalizer import from_bytes

    match = from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=100, steps=1).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path}: the file is not text in a supported encoding. Save it as UTF-8.")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(str(match), final=True)
