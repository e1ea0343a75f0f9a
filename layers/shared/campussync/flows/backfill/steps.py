"""What the flow's functions call: the state machine's one step, and the consumer of its messages."""

from campussync.flows.backfill.consumer import consume
from campussync.flows.backfill.dispatch import dispatch

__all__ = ["consume", "dispatch"]
