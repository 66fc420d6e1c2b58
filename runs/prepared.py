"""Queries that are compiled once, for the few that every run makes.

Building and compiling a queryset costs several times as much as executing it.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Expression, Field, QuerySet

Row = TypeVar("Row")


class _Slot(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(output_field=Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class Prepared(Generic[Row]):
    """`Prepared(lambda key: Run.objects.filter(id=key))(run_id)` gives a list.

    The queryset yields instances of one model, or `values_list` tuples. Pass ids as UUIDs.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self._build = build

    def __call__(self, *values: UUID | int | str | None) -> list[Row]:
        sql, parameters, convert = self._compiled
        adapted = [value.hex if isinstance(value, UUID) else value for value in values]
        with connection.cursor() as cursor:
            cursor.execute(
                sql, [adapted[p.position] if isinstance(p, _Slot) else p for p in parameters]
            )
            return convert(cursor.fetchall())

    @cached_property
    def _compiled(self) -> tuple[str, Any, Callable[[Any], list[Any]]]:
        slots = map(_Slot, range(len(inspect.signature(self._build).parameters)))
        queryset = self._build(*slots)
        compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        converters = compiler.get_converters(columns)
        names = [] if queryset.query.values_select else [c.target.attname for c in columns]

        def convert(rows: Any) -> list[Any]:
            rows = compiler.apply_converters(rows, converters) if converters else rows
            if names:
                return [queryset.model.from_db(DEFAULT_DB_ALIAS, names, row) for row in rows]
            return list(map(tuple, rows))

        return sql, parameters, convert


def as_uuid(key: UUID | str) -> UUID:
    return key if isinstance(key, UUID) else UUID(key)
