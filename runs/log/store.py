"""The log's writes, in plain SQL: building a model instance costs more than storing its row.

Each is one statement, because the driver gives up the GIL for each and may wait long for it.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model

from runs.log.events import Event
from runs.models import Conversation, Run

ROWS_PER_STATEMENT = 2000  # SQLite takes 32,766 parameters

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


class Position(NamedTuple):
    run_id: str
    epoch: int
    last_seq: int
    user_id: int | None


def insert_events(events: Sequence[Event]) -> None:
    adapt = cache(connection.ops.adapt_datetimefield_value)
    for start in range(0, len(events), ROWS_PER_STATEMENT):
        batch = events[start : start + ROWS_PER_STATEMENT]
        values: list[Any] = []
        for event in batch:
            values += (_key(event.run_id), event.seq, event.v, event.type, adapt(event.at))
            values += (event.actor, _encode(event.data), event.hash, event.signature)
        rows = ", ".join(["(%s, %s, %s, %s, %s, %s, %s, %s, %s)"] * len(batch))
        columns = "run_id, seq, v, type, at, actor, data, hash, signature"
        _execute(f"INSERT INTO runs_event ({columns}) VALUES {rows}", values)


def columns_of(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _fields(Run)}


def insert(row: Run | Conversation) -> None:
    columns = _fields(type(row))
    sql = f"INSERT INTO {row._meta.db_table} ({', '.join(columns)}) VALUES ({_marks(columns)})"
    _execute(sql, _adapted(row, columns))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Run | Conversation, columns: Sequence[str]) -> None:
    settings = ", ".join(f"{name} = %s" for name in columns)
    sql = f"UPDATE {row._meta.db_table} SET {settings} WHERE id = %s"
    _execute(sql, _adapted(row, [*columns, "id"]))


def lock_positions(run_ids: Iterable[str]) -> list[Position]:
    """Lock many runs, in id order."""
    by_key = {_key(run_id): run_id for run_id in run_ids}
    lock = "FOR NO KEY UPDATE" if connection.features.has_select_for_update else ""
    sql = f"SELECT id, epoch, last_seq, user_id FROM runs_run WHERE id IN ({_marks(by_key)})"
    with connection.cursor() as cursor:
        cursor.execute(f"{sql} ORDER BY id {lock}", list(by_key))
        return [Position(by_key[_key(str(key))], *rest) for key, *rest in cursor.fetchall()]


def advance_by_one(run_ids: Sequence[str]) -> None:
    sql = f"UPDATE runs_run SET last_seq = last_seq + 1 WHERE id IN ({_marks(run_ids)})"
    _execute(sql, [_key(run_id) for run_id in run_ids])


def _key(run_id: str) -> str:
    """A run's id as SQLite stores it. PostgreSQL reads this form too."""
    return run_id.replace("-", "")


def _marks(values: Iterable[object]) -> str:
    return ", ".join("%s" for _ in values)


@cache
def _fields(model: type[Model]) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields}


def _adapted(row: Model, columns: Iterable[str]) -> list[Any]:
    database, fields = connections[DEFAULT_DB_ALIAS], _fields(type(row))
    return [fields[name].get_db_prep_save(getattr(row, name), database) for name in columns]


def _execute(sql: str, values: Sequence[Any]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
