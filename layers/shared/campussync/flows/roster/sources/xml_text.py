"""Proves XML well-formed, and reduces it to tags and text."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from xml.sax.saxutils import escape

from lxml import etree

from campussync.flows.roster.sources.files import Text
from campussync.flows.roster.sources.values import BadFile, Invalid

MAX_RECORD = 8 * 2**20
_DECLARATION = re.compile(r"\s*<\?xml\s[^>]*>", re.IGNORECASE)
_QUOTED = r""" "[^"]*+" | '[^']*+' """
_ASIDE = re.compile(
    rf"""<!--.*?--> | <\?.*?\?> | <!\[CDATA\[(?P<data>.*?)]]>
    | <!DOCTYPE (?:[^\[>"']|{_QUOTED})*+ (?P<subset>\[ (?:<!--.*?-->|[^\]"']|{_QUOTED})*+ ]\s*)? >""",
    re.DOTALL | re.VERBOSE,
)
_ASIDE_START = re.compile(r"<[!?]")
_REFERENCE = re.compile(r"&(#x|#)?([^;]*);")
_PREDEFINED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}


class _NoTree:
    def close(self) -> None:
        pass


def checked(text: Text) -> Text:
    """The text without comments, CDATA marks, instructions or DOCTYPE. Lines keep their numbers."""
    return _without_asides(_well_formed(_undeclared(text)))


def _undeclared(text: Text) -> Text:
    first = next(text, "")
    while not first.strip() and len(first) < MAX_RECORD and (more := next(text, None)) is not None:
        first += more
    if not first.strip():
        raise BadFile("The file is empty.")
    if not first.lstrip().startswith("<"):
        raise BadFile("Line 1 is not XML. Send IMS Enterprise XML, or OneRoster's CSV files together in a zip.")
    if declaration := _DECLARATION.match(first):
        first = "\n" * declaration[0].count("\n") + first[declaration.end() :]
    if (at := first.find("<!ENTITY")) >= 0:
        line = first.count("\n", 0, at) + 1
        raise BadFile(f"Line {line} declares an entity. Entities are never expanded.")
    yield first
    yield from text


def _well_formed(text: Text) -> Iterator[str]:
    """libxml2 checks each block on another thread while the one before it is being read."""
    target: Any = _NoTree()
    parser = etree.XMLParser(target=target, encoding="utf-8", resolve_entities=False, load_dtd=False, no_network=True)
    previous = ""
    try:
        with ThreadPoolExecutor(1) as checker:
            for block in text:
                check = checker.submit(parser.feed, block.encode())
                yield previous
                check.result()
                previous = block
            checker.submit(parser.close).result()
    except etree.XMLSyntaxError as error:
        # libxml2's own message may quote the file.
        names = (name for name, code in vars(etree.ErrorTypes).items() if code == error.code)
        fault = next(names, "").removeprefix("ERR_").replace("_", " ").lower()
        raise BadFile(f"The XML is malformed or truncated at line {error.lineno} ({fault}).") from None
    yield previous


def _without_asides(text: Text) -> Text:
    rest = ""
    for block in text:
        rest += block
        kept, position = [], 0
        end = len(rest) - rest.endswith("<")
        may_have_any = "!" in rest or "?" in rest
        while may_have_any and (start := _ASIDE_START.search(rest, position)):
            if not (aside := _ASIDE.match(rest, start.start())):
                end = start.start()
                break
            if "<!ENTITY" in (aside["subset"] or ""):
                raise BadFile("The DOCTYPE declares an entity. Entities are never expanded.")
            kept += [rest[position : aside.start()], escape(aside["data"] or "\n" * aside[0].count("\n"))]
            position = aside.end()
        yield "".join([*kept, rest[position:end]])
        rest = rest[end:]
        if len(rest) > MAX_RECORD:
            raise BadFile(f"A comment or CDATA section is longer than {MAX_RECORD >> 20} MB, which is the limit.")


def unescape(raw: str) -> str:
    return _REFERENCE.sub(_character, raw) if "&" in raw else raw


def _character(reference: re.Match[str]) -> str:
    base, name = reference.groups()
    if base:
        return chr(int(name.lstrip("0"), 16 if base == "#x" else 10))
    if name not in _PREDEFINED:
        raise Invalid("A field uses an entity from a DTD, and those are never expanded.")
    return _PREDEFINED[name]
