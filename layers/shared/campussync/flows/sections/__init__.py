"""Carries PeopleSoft's section changes to a scheduling system."""

from campussync.flows import Manifest, Part

MANIFEST = Manifest(
    name="sections",
    title="Sections",
    job="PeopleSoft into scheduling",
    definition=Part(f"{__name__}.definition:FLOW"),
    operations=Part(f"{__name__}.operations:OPERATIONS"),
    health=Part(f"{__name__}.health:HEALTH"),
    commands=Part(f"{__name__}.cli:app"),
    pages=Part(f"{__name__}.console:PAGES"),
    sample=Part(f"{__name__}.sample:SAMPLE"),
    demo=Part(f"{__name__}.sample.demo:show"),
)
