"""A run or a decision in the words that its flow's pages use."""

from collections.abc import Mapping
from typing import Any

from campussync import flows
from campussync.console import extension, wording
from campussync.console.forms import label


def scope(run: Mapping[str, Any]) -> str:
    """What a run was asked to work on."""
    return ", ".join(
        label(name, run["flow"]).text + ("" if value is True else f" {wording.brief(value)}")
        for name, value in run["scope"].items()
        if name != "seconds"  # How long a poller may live.
    )


def counts(run: Mapping[str, Any]) -> dict[str, Any]:
    names = extension.of(run["flow"]).count_names

    def renamed(given: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(name, name): renamed(n) if isinstance(n, Mapping) else n for name, n in given.items()}

    return renamed(run["counts"])


def is_planned(run: Mapping[str, Any]) -> bool:
    """Whether its tables of counts say what would be done, and not what was."""
    has_tables = any(isinstance(each, Mapping) for each in run["counts"].values())
    return has_tables and (run["status"] == "held" or run.get("dryRun") or extension.of(run["flow"]).only_plans(run))


def summary(run: Mapping[str, Any]) -> str:
    return wording.summary(counts(run))


def deed(entry: Mapping[str, Any]) -> str:
    """Of an entry in the audit trail, such as `ODS freeze` or `Roster reset filter`."""
    group, _, verb = entry["operation"].partition(".")
    flow = entry["subject"].get("flow", group)
    title = flows.manifest(flow).title if flow in flows.NAMES else group.removesuffix("s").capitalize()
    return f"{title} {wording.words(entry['subject'].get('action', verb))}"
