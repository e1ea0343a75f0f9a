"""Puts a finished load in its table's place, inside the transaction that publishes a moment."""

from campussync.core.database import one
from campussync.flows.ods import checks, registry, relations
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain.models import Copy, Shape
from campussync.flows.ods.loading import replacing, tripwires


def prepare(context: Context, shape: Shape, copy: Copy) -> None:
    """All that can be done without making a reader wait."""
    target, shadow = context.target, registry.shadow(shape.name)
    registry.require_ours(target, shape.name, copy.relation, registered=True)
    registry.add_mark(target, shape.name, shadow)
    target.execute(f"ALTER TABLE {shadow} RESET (autovacuum_enabled); {relations.displace_autovacuum(copy.relation)}")
    replacing.copy_indexes(target, copy.relation, shadow)


def lock(context: Context, shape: Shape, copy: Copy) -> None:
    replacing.lock(context.target, copy.relation)


def swap(context: Context, shape: Shape, copy: Copy) -> None:
    lost = replacing.replace(context.target, shape.schema, shape.table, registry.shadow(shape.name))
    context.target.execute("SET LOCAL search_path TO DEFAULT")
    if context.target.execute(registry.SQL["is_out_of_step"], {"name": shape.name}).rowcount:
        tripwires.lay(context.target, shape.relation)
    registry.create_mlog(context.target, shape)
    load = {"name": shape.name, "load_id": copy.load_id, "key": [column.name for column in shape.key]}
    [rows] = one(context.target.execute(registry.SQL["end_load"], load))
    context.count_on_commit(upserted=rows, reloaded=1)

    def report() -> None:
        checks.clear(context.step.ledger, [shape.name])
        for index in lost:
            context.note(shape.name, f"The index {index} is gone, with a column that it covered.")

    context.after_commit(report)
