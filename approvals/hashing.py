"""The hash that a person signs: SHA-256 over the plan's canonical JSON (RFC 8785)."""

import hashlib
from typing import Any

import rfc8785

from runs.log.events import Plan
from runs.log.storable import storable

# RFC 8785 writes numbers as doubles, which hold no larger integer exactly.
LARGEST_EXACT_INTEGER = 2**53 - 1


def as_logged(plan: Plan) -> dict[str, Any]:
    """The plan as its event holds it, so that anyone with the log can work out the hash."""
    logged: dict[str, Any] = storable(plan.model_dump(mode="json"))
    return logged


def hash_plan(plan: Plan) -> str:
    return hashlib.sha256(rfc8785.dumps(_lossless(as_logged(plan)))).hexdigest()


def _lossless(value: Any) -> Any:
    """Write a large integer as {"$int": digits}. A real key that starts with $ gains another."""
    if isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER:
        return {"$int": str(value)}
    if isinstance(value, dict):
        return {
            f"${key}" if key.startswith("$") else key: _lossless(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_lossless(item) for item in value]
    return value
