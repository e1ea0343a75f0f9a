"""The templates, and what they may call. Everything that they print is escaped."""

from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from campussync import display, flows
from campussync.client import Stack
from campussync.console import charts, describing, extension, forms, wording
from campussync.core import masking
from campussync.core.fingerprints import fingerprint


def environment(stack: Stack, root: str, form_token: str) -> Environment:
    folders = [
        Path(__file__).with_name("templates"),
        *(flows.FOLDER / name / "console/templates" for name in flows.NAMES),
    ]
    templates = Environment(
        loader=FileSystemLoader(folders), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
    )
    deployed = None if stack.home else stack.name
    templates.globals.update(
        root=root,
        csrf=form_token,
        deployed=deployed,
        actor=stack.actor,
        flow_names=flows.NAMES,
        flows={flow.name: flow for flow in flows.manifests()},
        hidden=masking.HIDDEN,
        menu=[item for name in flows.NAMES for item in extension.of(name).menu],
    )
    templates.filters.update(
        ago=wording.ago,
        argument=forms.label,
        bars=charts.bars,
        brief=wording.brief,
        deed=describing.deed,
        duration=wording.duration,
        fingerprint=fingerprint,
        for_stack=partial(wording.for_stack, deployed),
        is_planned=describing.is_planned,
        mask=masking.mask,
        number="{:,}".format,
        plain=display.cell,
        plural=wording.plural,
        scope=describing.scope,
        summary=describing.summary,
        tone=wording.tone,
        words=wording.words,
    )
    templates.tests.update(past=wording.is_past)
    return templates
