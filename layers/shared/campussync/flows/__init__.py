"""The flows, one package each. They are loaded by name, so a function imports only the one that it serves."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from campussync.core.flow import Flow

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def load(name: str) -> "Flow":
    from campussync.core.errors import BadInput
    from campussync.core.models import unknown

    if (name := name.strip().lower()) not in NAMES:
        raise BadInput(unknown("flow", name, list(NAMES)))
    flow: Flow = import_module(f"{__name__}.{name}.definition").FLOW
    return flow
