"""Unpacks a file and decodes it, within the stated limits."""

import codecs
import gzip
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import PurePosixPath
from typing import IO

from campussync.flows.roster.sources.values import BadFile

MAX_BYTES = 4 * 2**30
MAX_RATIO = 300
MAX_ENTRIES = 1000
_ANY_RATIO_UP_TO = 16 * 2**20
_BLOCK = 2**20
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", re.IGNORECASE)
_WESTERN = ("utf-8", "ascii", "iso8859-1", "cp1252", "utf-16")

Text = Iterator[str]
"""A file's text, in blocks."""


def require_size(size: int, packed: int | None = None) -> None:
    if size > MAX_BYTES:
        raise BadFile(f"The file holds more than {MAX_BYTES >> 30} GB, which is the limit.")
    if packed is not None and size > max(_ANY_RATIO_UP_TO, packed * MAX_RATIO):
        raise BadFile(f"The file expands more than {MAX_RATIO} times, which is the limit on its compression ratio.")


class _Source:
    """A stream that shows its first bytes beforehand, and counts those it has given."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.head = stream.read(4096)
        self.given = 0

    def read(self, size: int = _BLOCK, /) -> bytes:
        block = self.head[self.given : self.given + size] or self._stream.read(size)
        self.given += len(block)
        require_size(self.given)
        return block


@contextmanager
def unpack(stream: IO[bytes]) -> Iterator[Text | dict[str, Text]]:
    """The text of an XML file, or of each CSV file of a zip by its name in lower case."""
    source = _Source(stream)
    try:
        with ExitStack() as held:
            if source.head.startswith(b"\x1f\x8b"):
                yield _decode(_inflate(source), "The file")
            elif source.head.startswith(b"PK"):
                if not stream.seekable():
                    stream = held.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(source, stream, _BLOCK)
                yield _choose(held.enter_context(zipfile.ZipFile(stream)))
            else:
                yield _decode(iter(source.read, b""), "The file")
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError):
        raise BadFile("The archive is truncated or damaged.") from None


def _inflate(source: _Source) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=source, mode="rb") as inflated:  # type: ignore[call-overload]
        while block := inflated.read(_BLOCK):
            require_size(inflated.tell(), source.given)
            yield block


def _choose(archive: zipfile.ZipFile) -> Text | dict[str, Text]:
    found: dict[str, Text] = {}
    entries = archive.infolist()
    if len(entries) > MAX_ENTRIES:
        raise BadFile(f"The zip holds more than {MAX_ENTRIES:,} files, which is the limit.")
    require_size(sum(entry.file_size for entry in entries), sum(entry.compress_size for entry in entries))
    if any(entry.header_offset < 0 for entry in entries):
        raise zipfile.BadZipFile
    for entry in entries:
        name = PurePosixPath(entry.filename.replace("\\", "/")).name.lower()
        if name.startswith(".") or not name.endswith((".xml", ".csv")):
            continue
        if name in found:
            raise BadFile("The zip holds two files of the same name in different folders. Send one set.")
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFile("The zip has a password or an unusual compression. Make a plain one.")
        found[name] = _decode(_extract(archive, entry), "A file in the zip")
    if not any(name.endswith(".xml") for name in found):
        return found
    if len(found) > 1:
        raise BadFile("The zip must hold one XML file, or one set of OneRoster CSV files, and it holds more.")
    return found.popitem()[1]


def _extract(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(entry) as stream:
        while block := stream.read(_BLOCK):
            yield block


def _decode(blocks: Iterator[bytes], name: str) -> Text:
    first = next(blocks, b"")
    encoding = _marked_encoding(first)
    decoder = codecs.getincrementaldecoder(encoding or "ascii")()
    line = 1
    try:
        for block in chain([first], blocks):
            if not encoding and not block.isascii():
                block += next(blocks, b"")  # Its first accented letter may be cut in two.
                encoding = _western_encoding(block)
                decoder = codecs.getincrementaldecoder(encoding)()
            text = decoder.decode(block)
            line += text.count("\n")
            yield text
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise BadFile(f"{name} is cut short or not all {encoding} text, at line {line}. Save it as UTF-8.") from None


def _marked_encoding(head: bytes) -> str | None:
    """The encoding, unless it is UTF-8 or Latin-1: editors change one to the other and leave the declaration."""
    if (marked := json.detect_encoding(head)) != "utf-8":  # By a byte order mark, or the zeros of UTF-16.
        return marked
    if not (declared := _DECLARED.match(head)):
        return None
    try:
        "".encode(name := codecs.lookup(declared[1].decode()).name)
    except (LookupError, UnicodeError):
        raise BadFile("Line 1 declares an unknown encoding. Save the file as UTF-8.") from None
    return None if name in _WESTERN else name


def _western_encoding(block: bytes) -> str:
    """The first accent decides. Detection libraries take UTF-8 with one stray byte for Latin-1, and garble it all."""
    accented = re.search(rb"[\x80-\xff]+", block)
    return "utf-8" if accented and accented[0].decode(errors="ignore").encode() == accented[0] else "cp1252"
