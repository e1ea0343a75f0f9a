"""What waits in the ODS flow, and whether its two databases are fit for it."""

from collections.abc import Callable
from functools import partial

from campussync.core import database, remedies
from campussync.core.calls import Call
from campussync.core.database import one
from campussync.core.errors import PermanentError
from campussync.core.guards.continuity import Guard
from campussync.core.health import Health, Hit, Waiting, problems
from campussync.core.health.doctor import Check, same_systems
from campussync.core.health.problems import Problem
from campussync.flows.ods import adapters, catalog, registry, snapshots, standing, store
from campussync.flows.ods.capture import dangers
from campussync.flows.ods.capture.pairing import Pair
from campussync.flows.ods.checks import KIND as DIFFERENT
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import FLOW
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.publishing import losses
from campussync.flows.ods.relations import quote
from campussync.flows.ods.settings import OdsSettings

_REFRESH = remedies.start_run(FLOW, "refresh")


def _holds(call: Call, settings: OdsSettings) -> dict[str, str]:
    """Of things that are still configured. A materialized view's failure shows in each run that meets it."""
    settings = settings.among([name for (name,) in call.ledger.execute("SELECT subject FROM ods_troubles")])
    return store.holds(call.ledger, settings.names)


def waiting(call: Call) -> Waiting:
    """The tables and composites that are held or failing. It asks only the ledger and the bucket."""
    if not call.configuration.is_on(FLOW):
        return Waiting()
    settings = call.configuration.settings(FLOW, OdsSettings)
    holds = standing.with_composites(call.ledger, _holds(call, settings))
    unsaved = Problem("snapshots", "the ODS", snapshots.NONE_TAKEN, remedies.doctor(FLOW), cause=snapshots.NONE_TAKEN)
    query = "SELECT min(since) FROM ods_troubles WHERE subject = ANY (%s)"
    [oldest] = one(call.ledger.execute(query, [list(holds)]))
    remedy = {name: losses.approval(name) for name in losses.waiting(call.ledger)}
    return Waiting(
        len(holds),
        oldest,
        [Problem("held", subject, f"{subject}: {why}", remedy.get(subject, _REFRESH)) for subject, why in holds.items()]
        + [unsaved] * snapshots.are_impossible(settings)
        + problems.foreseen(FLOW, Guard(call.ledger, FLOW, {}).check, "The ODS cannot be refreshed."),
        as_of=standing.moment(call.ledger),
    )


def search(call: Call, text: str) -> list[Hit]:
    """Where a table or composite stands, by its name with or without the schema."""
    settings = catalog.as_copied(call.configuration.settings(FLOW, OdsSettings))
    typed = {text.lower(), "_".join(text.lower().split())}
    names = [name for name in settings.names if typed & {name, name.partition(".")[2]}]
    if not names:
        return []
    with database.borrow(settings.target, "the ODS") as target:
        entries = {entry["name"]: entry for entry in catalog.describe(target, settings, columns_of=())}
    hits, holds = [], _holds(call, settings)
    standing_problems = {
        each.subject: each for each in problems.stored(call.ledger, FLOW) if each.urgency == "needs you"
    }
    for name in names:
        entry = entries.get(name)
        kind, at = (entry["kind"], entry["refreshedAt"]) if entry else ("table", None)
        if why := holds.get(name) or (entry["awaitsReload"] if entry else "it has not been loaded"):
            hits.append(
                Hit(
                    kind,
                    name,
                    "held" if name in holds else "waiting",
                    why,
                    losses.approval(name) if name in losses.waiting(call.ledger) else _REFRESH,
                    at=at,
                    masked_key=name,
                    masked_detail=why,
                )
            )
        elif entry and (why := entry["behind"]):
            hits.append(Hit(kind, name, "behind", why, at=at, masked_key=name, masked_detail=why))
        elif problem := standing_problems.get(name):
            state, why = "different" if problem.kind == DIFFERENT else "needs you", problem.what
            hits.append(Hit(kind, name, state, why, problem.remedy, problem.run_id, at, name, why))
        elif entry:
            rows = f"Rows: {entry['rows']:,}"
            hits.append(Hit(kind, name, "loaded", rows, at=at, masked_key=name, masked_detail=rows))
    return hits


def checks(call: Call) -> list[Check]:
    """Checks both logins, their rights, the tables and their capture. It changes nothing."""
    settings = call.configuration.settings(FLOW, OdsSettings)
    source = Check("The source answers", partial(_reach_source, settings), "Check ods.source.")
    target = Check("The ODS answers", partial(_reach_target, settings), "Check ods.target.")
    paired = same_systems(FLOW, partial(_pairing, call, settings), source, target)

    def check(name: str, probe: Callable[[OdsSettings], str | None], fix: str, *after: Check) -> Check:
        return Check(name, partial(probe, settings), fix, after)

    tables = check(
        "The source's tables can be read", _tables, "Correct ods.tables and ods.exclude, or grant the rights.", source
    )
    restage = "Run `campussync ods restage`, or have a DBA run what `ods capture-sql` prints."
    remove = "Run what `campussync ods capture-sql --remove TABLE` prints."
    grant = "Grant CREATE and TEMPORARY on the database to the ODS's login."
    return [
        source,
        target,
        paired,
        tables,
        check("Capture is installed", _capture, restage, tables, paired),
        check("Capture leaves the source able to write", _dangers, "Tell the source's DBA.", source),
        check("No log is left unread", _leftovers, remove, paired),
        check("The ODS can be written", _target, grant, target),
        check("Views can be carried over", _views, "Run GRANT that role TO the ODS's login.", target),
        check("Snapshots", _snapshots, "Check [ods.snapshots].", target),
    ]


def _reach_source(settings: OdsSettings) -> None:
    with adapters.borrow(settings) as reader:
        reader.identity()


def _reach_target(settings: OdsSettings) -> None:
    with database.borrow(settings.target, "the ODS") as target:
        target.execute("SELECT")


def _pairing(call: Call, settings: OdsSettings) -> None:
    with adapters.borrow(settings) as reader, database.borrow(settings.target, "the ODS") as target:
        Pair(reader, target, call.ledger, settings.capture == "triggers").check_all()


def _tables(settings: OdsSettings) -> str:
    with adapters.borrow(settings) as reader:
        settings = reader.resolve(settings)
        shapes = reader.describe(settings.tables)
        for name in settings.tables:
            if why := rules.hold(shapes.get(name), None, settings.selection(name)):
                raise PermanentError(f"{name}: {why}")
        if lacking := reader.missing_grants(list(shapes.values()), for_capture=settings.capture == "triggers"):
            raise PermanentError(f"The source's login lacks {'; '.join(lacking)}.")
    keyless = [name for name, shape in shapes.items() if not shape.key]
    return f"Copied whole at each change, for want of a key: {', '.join(keyless)}." if keyless else ""


def _capture(settings: OdsSettings) -> str:
    if settings.capture == "compare":
        return "None is needed: each refresh compares the tables."
    with adapters.borrow(settings) as reader:
        settings = reader.resolve(settings)
        shapes = reader.describe(settings.tables)
        lacking = [name for name, shape in shapes.items() if not (shape.is_view or reader.is_captured(shape))]
        if lacking and reader.consumer():
            raise PermanentError(f"Changes are not captured for {', '.join(lacking)}.")
        if not all(reader.may_install(shapes[name]) for name in lacking):
            raise PermanentError("It is not, and the source's login may not install it.")
    return "The first restage will install it." if lacking else ""


def _dangers(settings: OdsSettings) -> None:
    with adapters.borrow(settings) as reader:
        if dangers := reader.capture_dangers():
            raise PermanentError(" ".join(dangers.values()))


def _leftovers(settings: OdsSettings) -> None:
    with adapters.borrow(settings) as reader:
        if unread := sorted(set(reader.captured()) - set(reader.resolve(settings).logged_tables)):
            raise PermanentError(f"The source still logs changes to {', '.join(unread)}, whose log nothing reads.")


def _target(settings: OdsSettings) -> None:
    query = "SELECT has_database_privilege(current_database(), %s)"
    with database.borrow(settings.target, "the ODS") as target:
        for right in ("TEMPORARY", *(() if registry.is_installed(target) else ("CREATE",))):
            if not one(target.execute(query, [right]))[0]:
                raise PermanentError(f"The ODS's login lacks {right}.")


def _views(settings: OdsSettings) -> None:
    with database.borrow(settings.target, "the ODS") as target:
        tables = [
            copy.relation for copy in registry.copies(target, settings.among(registry.names(target)).tables).values()
        ]
        tables += [quote(*name.split(".")) for name in settings.definitions]
        views = [view for view in replacing.views_on(target, tables) if view.direct or view.materialized]
        for view in {view.owner: view for view in views}.values():
            if not one(target.execute("SELECT pg_has_role(%s::regrole, 'USAGE')", [view.owner]))[0]:
                raise PermanentError(replacing.missing_role(view))


def _snapshots(settings: OdsSettings) -> str:
    if settings.snapshots.schedule == "off":
        return "None are scheduled."
    return f"{len(snapshots.store_for(settings).snapshots())} kept."


HEALTH = Health(waiting, checks, search, dangers.watch)
