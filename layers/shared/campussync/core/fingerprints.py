"""A short name for a state, by which a decision says what it was made about."""

import hashlib
import json
from typing import Any


def fingerprint(state: Any) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:16]
