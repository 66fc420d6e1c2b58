"""The hash chain over a run's events."""

import hashlib
import json

from runs.log.events import Event
from runs.log.parts import RunState
from runs.models import Status

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def link(previous: str, event: Event) -> str:
    """The chain's head after `event`. `previous` is empty for the first."""
    return hashlib.sha256((previous + _canonical(event.as_json())).encode()).hexdigest()


def needs_signature(state: RunState) -> bool:
    """The head is signed after every event that leaves the run waiting or at rest."""
    return state.at_rest or state.status == Status.WAITING
