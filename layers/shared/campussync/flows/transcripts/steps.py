"""The flow's steps: list every transfer, then plan a round of pages and deliver each, until none is due."""

from campussync.flows.transcripts.delivery import deliver
from campussync.flows.transcripts.listing import fetch
from campussync.flows.transcripts.rounds import plan

__all__ = ["deliver", "fetch", "plan"]
