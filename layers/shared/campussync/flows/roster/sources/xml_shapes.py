"""Takes the values out of well-formed XML without building a tree for each record.

An exporter writes the same few arrangements of tags over and over. Each such shape is walked tag by tag
until it has proved common; from then on one regular expression lifts all of a record's values at once.
That is several times faster than visiting the elements of a tree from Python.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from campussync.flows.roster.sources.files import Text
from campussync.flows.roster.sources.values import BadFile
from campussync.flows.roster.sources.xml_text import MAX_RECORD

MAX_DEPTH = 64
MAX_TAGS = 100_000
BLANK = -1
"""The slot of whatever is absent: each row of values ends with an empty one."""

_COMMON_AFTER = 30
_MOST_PARTS = 1000
_PARTS_IN_MEMORY = 150_000
_OUTLINE_WITHIN = 2**14
_TAG = re.compile(r"""([^<]*+)<(/?)([^\s/>]++)((?:[^>"']++|"[^"]*+"|'[^']*+')*+)>""")
_TAG_NAME = re.compile(r"<[^\s>]*+")
_ATTRIBUTE = re.compile(r"""(\s*([^\s=]+)\s*=\s*)(?:"([^"]*)"|'([^']*)')""")
_BETWEEN, _TEXT = "[^<]*+", "([^<]*+)"
_matched = attrgetter("lastindex")

Row = tuple[str, ...]
Outline = tuple[str, ...]
"""The names of an element's tags. Only its attributes and spacing can still tell shapes apart."""


@dataclass
class Node:
    """An element of a shape. It knows which slot of a row holds its text and each attribute."""

    name: str
    text: int = BLANK
    attributes: dict[str, int] = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)

    def all(self, name: str) -> list["Node"]:
        return [child for child in self.children if child.name == name]

    def find(self, *path: str) -> "Node":
        node = self
        for name in path:
            node = next(iter(node.all(name)), Node(name))
        return node

    def attribute(self, *names: str) -> int:
        """Some write an attribute as a child element."""
        slots = (self.attributes.get(name, self.find(name).text) for name in names)
        return next((slot for slot in slots if slot != BLANK), BLANK)

    def holds(self, *names: str) -> bool:
        return any(child.name in names or child.holds(*names) for child in self.children)


@dataclass
class Shape:
    root: Node
    seen: int = 0
    pattern: re.Pattern[str] | None = None
    reader: Any = None
    """For the caller to keep what it has worked out about this shape."""


class Run(NamedTuple):
    """Neighbouring elements of one shape."""

    shape: Shape
    rows: list[Row]
    starts: list[re.Match[str]]


class Edge(NamedTuple):
    """The start or end of the root, or of a container within it."""

    name: str
    opens: bool
    start: re.Match[str]


def _local(name: str) -> str:
    return name.rpartition(":")[2].lower()


class Scanner:
    def __init__(self, container: str) -> None:
        """Children of the root that are named `container` are entered. All other elements are read whole."""
        self._container = container
        self._shapes: dict[str, Shape] = {}
        self._parts_kept = 0
        self._common: dict[Outline, deque[Shape]] = defaultdict(lambda: deque(maxlen=12))
        self._latest: dict[str, Shape] = {}
        self._text = ""
        self._depth = 0
        self._line, self._counted_to = 1, 0

    def line(self, start: re.Match[str]) -> int:
        """The line on which an element of the latest run or edge begins. Ask in the file's order."""
        return self._line_at(self._text.index("<", start.start()))

    def _line_at(self, position: int) -> int:
        self._line += self._text.count("\n", self._counted_to, position)
        self._counted_to = position
        return self._line

    def scan(self, text: Text) -> Iterator[Run | Edge]:
        position = 0
        for block in text:
            line = self._line_at(position)
            if len(self._text) - position > MAX_RECORD:
                raise BadFile(f"The record at line {line} is larger than {MAX_RECORD >> 20} MB, which is the limit.")
            self._text, self._counted_to, position = self._text[position:] + block, 0, 0
            while tag := _TAG.match(self._text, position):
                name = _local(tag[3])
                if tag[2] or self._depth == 0 or (self._depth == 1 and name == self._container):
                    yield from self._edges(name, tag)
                    position = tag.end()
                elif found := self._match(name, tag) or self._walk(tag):
                    run, position = found
                    yield run
                else:
                    break

    def _edges(self, name: str, tag: re.Match[str]) -> Iterator[Edge]:
        if not tag[2]:
            self._depth += 1
            yield Edge(name, True, tag)
        if tag[2] or tag[4].endswith("/"):
            self._depth -= 1
            yield Edge(name, False, tag)

    def _match(self, name: str, first: re.Match[str]) -> tuple[Run, int] | None:
        for shape in self._candidates(name, first):
            assert shape.pattern
            if matches := list(takewhile(_matched, shape.pattern.finditer(self._text, first.start()))):
                self._latest[name] = shape
                return Run(shape, list(map(re.Match.groups, matches)), matches), matches[-1].end()
        return None

    def _candidates(self, name: str, first: re.Match[str]) -> Iterator[Shape]:
        if name in self._latest:
            yield self._latest[name]
        yield from self._common.get(self._outline(first), ())

    def _outline(self, first: re.Match[str]) -> Outline:
        start = first.end()
        end = start if first[4].endswith("/") else self._text.find(f"</{first[3]}", start, start + _OUTLINE_WITHIN)
        return first[3], *_TAG_NAME.findall(self._text, start, max(start, end))

    def _walk(self, first: re.Match[str]) -> tuple[Run, int] | None:
        """Read one element tag by tag, unless the text so far ends within it."""
        top = Node("")
        path, parts, values = [top], [_BETWEEN], list[str]()
        tag: re.Match[str] | None = first
        for _ in range(MAX_TAGS):
            if not tag:
                return None
            before, closes, name, attributes = tag.groups()
            if closes and not path[-1].children:
                path[-1].text = len(values)
                values.append(before)
                parts.append(_TEXT)
            elif before and tag is not first:
                parts.append(_BETWEEN)
            if closes:
                parts.append(re.escape(f"</{name}{attributes}>"))
            else:
                path[-1].children.append(node := _open(name, attributes, parts, values))
                path.append(node)
            if closes or attributes.endswith("/"):
                path.pop()
            if len(path) == 1:
                return Run(self._learn(top.children[0], parts, first), [(*values, "")], [first]), tag.end()
            if len(path) > MAX_DEPTH:
                raise BadFile(f"Elements nest more than {MAX_DEPTH} deep at line {self.line(tag)}, which is the limit.")
            tag = _TAG.match(self._text, tag.end())
        raise BadFile(f"The record at line {self.line(first)} has more than {MAX_TAGS:,} tags, which is the limit.")

    def _learn(self, root: Node, parts: list[str], first: re.Match[str]) -> Shape:
        source = "".join(parts)
        if not (shape := self._shapes.get(source)):
            shape = Shape(root)
            if self._parts_kept < _PARTS_IN_MEMORY and len(parts) < _MOST_PARTS:
                self._shapes[source] = shape
                self._parts_kept += len(parts)
        shape.seen += 1
        if shape.seen % _COMMON_AFTER == 0:
            # The empty alternative ends a run at the first element of another shape, with no search onward.
            shape.pattern = shape.pattern or re.compile(f"{source}()|")
            self._common[self._outline(first)].appendleft(shape)
        return shape


def _open(name: str, attributes: str, parts: list[str], values: list[str]) -> Node:
    node, end = Node(_local(name)), 0
    parts.append(re.escape(f"<{name}"))
    while attribute := _ATTRIBUTE.match(attributes, end):
        lead, key, double, single = attribute.groups()
        quote = "'" if double is None else '"'
        node.attributes[_local(key)] = len(values)
        values.append(double or single or "")
        parts.append(f"{re.escape(lead)}{quote}([^{quote}]*+){quote}")
        end = attribute.end()
    parts.append(re.escape(f"{attributes[end:]}>"))
    return node
