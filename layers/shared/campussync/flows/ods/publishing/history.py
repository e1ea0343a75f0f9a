"""Keeps every published version of a table's rows in `<schema>_history.<table>`."""

from campussync.core.database import Connection, load_queries
from campussync.core.errors import Hold
from campussync.flows.ods import registry, relations, row_hashes, withholding
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain.models import Moment, Shape
from campussync.flows.ods.domain.naming import digest, stepped_aside
from campussync.flows.ods.relations import literal, names, quote

SQL = load_queries(__file__, "history")
_OURS = ("valid_from", "valid_to")
_LONGEST_NAME = 63


def schema_of(shape: Shape) -> str:
    return f"{shape.schema}_history"


def in_step(context: Context, moment: Moment) -> set[str]:
    """The tables whose history was right at the last moment. Any other that has changed is noted not to be."""
    missed = [name for name in moment.changes if name not in context.settings.history]
    if not (missed or context.settings.history):
        return set()
    return {name for (name,) in context.target.execute(SQL["in_step"], {"missed": missed})}


def update(context: Context, shape: Shape, moment: Moment, *, is_in_step: bool) -> None:
    """Call it when the table is at the moment. Versions are judged against the history itself, not the old rows."""
    target, history, change = context.target, quote(schema_of(shape), shape.table), moment.changes.get(shape.name)
    parts = {"history": history, "columns": names(shape.columns), "at": literal(moment.at.isoformat())}
    if change or not is_in_step:
        registry.note_change(target, shape.name, history)
    if not (is_in_step and relations.exists(target, history)) or (change and change.is_whole):
        _compare_whole(context, shape, parts, moment)
    elif change and not shape.key:
        _close_and_open(
            target, shape, parts, row_hashes.like_any(shape, f"TABLE {change.old} UNION ALL TABLE {change.new}")
        )
    elif change:
        relations.identify_rows(target, history)
        keyed = {"key": names(shape.key), "same_key": f"({names(shape.key, 'h.')}) = ({names(shape.key, 'b.')})"}
        target.execute(
            SQL["follow"].format(old=change.old, new=change.new, kept=names(shape.columns, "h."), **keyed, **parts)
        )


def _compare_whole(context: Context, shape: Shape, parts: dict[str, str], moment: Moment) -> None:
    target, history = context.target, parts["history"]
    _require_room(shape)
    registry.require_ours(target, f"{shape.name} history", history, registered=True, what=f"a table {history}")
    if is_new := not relations.exists(target, history):
        _create(target, shape, history)
    _fit_columns(context, shape, history, moment)
    if is_new:
        target.execute(SQL["begin"].format(table=shape.relation, **parts))
    else:
        _close_and_open(target, shape, parts)
    index = f"campussync_{digest(history, _columns(target, shape.relation), names(shape.key))[:16]}"
    if shape.key and not relations.exists(target, quote(schema_of(shape), index)):
        for (old,) in target.execute(SQL["our_indexes"], {"history": history}).fetchall():
            target.execute(f"DROP INDEX {old}")
        target.execute(f"CREATE INDEX {index} ON {history} ({names(shape.key)}, valid_from)")
    target.execute(SQL["note_in_step"], {"name": shape.name})


def _close_and_open(target: Connection, shape: Shape, parts: dict[str, str], among: str = "true") -> None:
    relations.identify_rows(target, parts["history"])
    relations.differences(target, parts["history"], shape.relation, "valid_to IS NULL", parts["columns"], among)
    target.execute(SQL["close_and_open"].format(table=shape.relation, **parts))


def _require_room(shape: Shape) -> None:
    advice = "Take it out of ods.history"
    for column in shape.columns:
        if column.name in _OURS:
            raise Hold(f"Its history needs the column name {column.name} for itself. {advice}, or exclude the column.")
    if len(schema_of(shape).encode()) > _LONGEST_NAME:
        raise Hold(f"The name of its history's schema would be longer than PostgreSQL allows. {advice}.")


def _create(target: Connection, shape: Shape, history: str) -> None:
    """No one may read it until they are granted to: it shows rows and values that the table no longer does."""
    registry.create_schema(target, schema_of(shape))
    columns = ", ".join(f"{quote(name)} {type_}" for name, type_ in _columns(target, shape.relation).items())
    comment = literal(f"Every published version of each row of {shape.name}.")
    target.execute(SQL["create"].format(history=history, columns=columns, comment=comment))
    registry.add_mark(target, f"{shape.name} history", history)
    relations.make_private(target, history)


def _fit_columns(context: Context, shape: Shape, history: str, moment: Moment) -> None:
    """No old value is dropped or converted: a column that is retyped, or now hashed, steps aside under another name."""
    target, hashed = context.target, {column.name for column in shape.columns if column.plain}
    present = _columns(target, history)
    for name, type_ in _columns(target, shape.relation).items():
        is_newly_hashed = name in hashed and name in present and withholding.has_plain_values(target, history, name)
        if steps_aside := is_newly_hashed or present.get(name, type_) != type_:
            aside = stepped_aside(name, moment.at)
            target.execute(f"ALTER TABLE {history} RENAME {quote(name)} TO {quote(aside)}")
            what = f"{name} is now hashed" if is_newly_hashed else f"The type of {name} has changed"
            _note(context, shape, f"{what}. In its history, earlier values are in {aside}.")
        if steps_aside or name not in present:
            target.execute(f"ALTER TABLE {history} ADD {quote(name)} {type_}")
        if is_newly_hashed:
            withholding.withhold(context.step, context.settings, target, [history])


def _note(context: Context, shape: Shape, text: str) -> None:
    context.after_commit(lambda: context.note(shape.name, text))


def _columns(target: Connection, relation: str) -> dict[str, str]:
    return dict(target.execute(SQL["columns"], {"relation": relation}).fetchall())
