"""A flow's kinds of run, its schedules, and how a run of it is accounted for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from campussync.core.database import Connection
from campussync.core.models import Arguments
from campussync.core.remedies import Remedy
from campussync.core.runs import Counts, Request, Run


@dataclass(frozen=True)
class Action:
    """One kind of run."""

    arguments: type[Arguments]
    machine: str
    """The state machine that runs it, named `<stack>-<machine>` in template.yaml."""
    check: Callable[[Connection, Any, Any], None] = lambda ledger, settings, arguments: None
    """Raises BadInput for arguments that name nothing, such as an unknown table. It runs before a run exists."""
    admit: Callable[[Connection, Run], None] = lambda ledger, run: None
    """Raises Conflict if what the run decides has changed. It runs in the transaction that records the run."""


@dataclass(frozen=True)
class Schedule:
    action: str
    expression: str
    """As `settings.ScheduleExpression` accepts it."""
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Summary:
    """How a run turned out. If a step stopped the run, that status and message take precedence."""

    counts: Counts
    attention: str = ""
    """What needs someone's attention. It makes the run `partial`."""
    idle: bool = False
    """There was nothing to do. A scheduled run that was idle is left out of the history."""
    remedy: Remedy | None = None
    has_own_problems: bool = False
    """The flow's own problems say all that made this run partial or held, so its ending need not stand as another."""
    reached_systems: bool = True
    """False if it only sat out an outage. It then makes the flow no fresher, and clears no problem."""


def is_as_wide(later: Request, earlier: Request) -> bool:
    """The same action, with no argument that the earlier request lacked."""
    return later.action == earlier.action and all(earlier.scope.get(k) == v for k, v in later.scope.items())


@dataclass(frozen=True)
class Flow:
    name: str
    settings: type[BaseModel]
    actions: Mapping[str, Action]
    summarize: Callable[[Connection, Run], Summary | None]
    """Accounts for a run, however it ended, inside the ledger transaction that closes it.

    It may use only the ledger. It returns None while a worker of the run may still be at work.
    """
    schedules: Callable[[Any], Sequence[Schedule]] = lambda settings: ()
    preview: Callable[[Any], Sequence[str]] = lambda settings: ()
    """What `config push` tells the author about these settings. It may raise BadInput, which refuses them."""
    covers: Callable[[Request, Request], bool] = is_as_wide
    """Whether a later run did all that an earlier one was asked to. If so, the earlier one's problem is cleared."""
    forget: Callable[[Connection, list[str]], Sequence[str]] = lambda ledger, run_ids: ()
    """Deletes the flow's ledger rows for old runs that are about to be pruned.

    It returns the ids of any that must stay, because the flow still depends on them.
    """
