"""What a flow adds to the console. Its templates are in the `templates` folder beside its `PAGES`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from campussync import flows
from campussync.console.visit import Page, Route, Upload, Visit

Run = Mapping[str, Any]
"""As the operation `runs.show` gives it."""


class Link(NamedTuple):
    label: str
    path: str


class MenuItem(NamedTuple):
    group: Literal["Decide", "Look up"]
    label: str
    path: str
    key: str
    """Pressed after g, it opens the page."""


class Label(NamedTuple):
    text: str
    hint: str = ""
    is_required: bool = False
    """Although the schema lets a dry run leave it out."""


class FileField(NamedTuple):
    hint: str
    send: Callable[[Visit, Upload, dict[str, Any]], dict[str, Any]]
    """Takes the file and the other arguments, puts the file where a run can read it, and gives further arguments."""


class Form(NamedTuple):
    """Starts one kind of run. Its fields come from the action's arguments."""

    purpose: str
    file: FileField | None = None
    button: str = "Start the run"
    consent: tuple[str, ...] = ()
    """Arguments that let one run do harm. "Run again" does not copy them. The form shows the problems that ask for
    them, and is refused if those have changed."""
    state: Callable[[Visit], dict[str, Any]] = lambda visit: {}
    """Arguments that name what those problems say, so that the run itself is refused if that changes."""
    labels: Mapping[str, Label] = {}
    """Where they differ from the flow's."""


@dataclass(frozen=True)
class Pages:
    routes: Sequence[Route]
    menu: Sequence[MenuItem]
    forms: Mapping[str, Form]
    """By action, the usual one first. An action that has none is not started from the console's forms."""
    labels: Mapping[str, Label] = field(default_factory=dict)
    """Of the actions' arguments, by their names in JSON."""
    adoption: str = "The flow takes its systems as they now are, and any other stack that uses them is shut out."
    """What the flow's `adopt` operation does, for the page that offers it."""
    after_adoption: Callable[[Visit], str | None] = lambda visit: None
    """Starts the run that follows it, if there is one, and gives its id."""
    links: Sequence[Link] = ()
    """Buttons on the flow's own page."""
    hit_page: Callable[[Mapping[str, Any]], str | None] = lambda hit: None
    """The page of a record that a search has found."""
    run_links: Callable[[Run], Sequence[Link]] = lambda run: ()
    """Buttons on the page of a run that has ended."""
    run_panel: Callable[[Visit, Run], Page | None] = lambda visit, run: None
    """A further part of a run's page. Its template finds its values in `panel`. If `is_settled` is among them and
    true, what the run's message asks for has been done."""
    only_plans: Callable[[Run], bool] = lambda run: False
    """Whether a run's counts are of what it would do, although it is neither dry nor held."""
    count_names: Mapping[str, str] = field(default_factory=dict)
    """Better words for some of a run's counts."""
    outcomes: tuple[str, ...] = ()
    """Counts that are shown as the parts of the count `listed`."""


def consent_of(problem: Mapping[str, Any], action: str) -> dict[str, Any]:
    """For a problem as `flows.status` gives it: the arguments with which this action would do what was held."""
    return dict(problem["remedy"]["consent"].get(action, {})) if problem["remedy"] else {}


@cache
def of(flow: str) -> Pages:
    return flows.manifest(flow).pages.load()
