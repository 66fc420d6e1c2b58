"""A run's state as JSON, for clients, and back."""

from typing import Any

from django.urls import reverse
from pydantic import TypeAdapter

from runs.log.events import VERSION
from runs.log.parts import RunState

_state = TypeAdapter(RunState)


def snapshot(state: RunState) -> dict[str, Any]:
    data: dict[str, Any] = _state.dump_python(state, mode="json")
    parts = list(data["parts"].values())
    return data | {"v": VERSION, "url": reverse("run", args=[state.id]), "parts": parts}


def restore(data: dict[str, Any]) -> RunState:
    return _state.validate_python(data | {"parts": {part["id"]: part for part in data["parts"]}})
