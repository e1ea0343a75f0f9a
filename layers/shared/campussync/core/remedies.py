"""The action that mends a problem, as data. The command line prints its command, and the console links to its page."""

import shlex
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode


@dataclass(frozen=True)
class Remedy:
    words: tuple[str, ...]
    """The command after `campussync`, a word at a time."""
    label: str = ""
    """The text of the console's button."""
    page: str = ""
    """The console's page that does the same, if it has one."""
    consent: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)
    """For a hold: the action that would go ahead with what was held, and its arguments."""

    def command(self, stack: str | None = None) -> str:
        return shlex.join(["campussync", *(("--stack", stack) if stack else ()), *self.words])


def show_run(run_id: str) -> Remedy:
    return Remedy(("runs", "show", run_id), "Open the run", f"/runs/{run_id}")


def doctor(flow: str) -> Remedy:
    return Remedy(("doctor", flow), "Run the checks", f"/doctor?flow={flow}")


def start_run(flow: str, action: str, /, *words: str, **arguments: object) -> Remedy:
    """`words` follow `campussync FLOW ACTION`, and `arguments` say the same to the console's form."""
    query = f"?{urlencode(arguments)}" if arguments else ""
    label = "Repair" if arguments.get("repair") else action.capitalize()
    return Remedy((flow, action, *words), f"{label}…", f"/start/{flow}/{action}{query}")


def adopt(flow: str) -> Remedy:
    return Remedy((flow, "adopt", "--reason", "..."), "Recover", f"/flows/{flow}/adopt")
