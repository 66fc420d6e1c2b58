"""Periodic jobs. Each must be safe to run twice at once, on any worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Job = TypeVar("Job", bound=Callable[[], object])


@dataclass(frozen=True)
class Chore:
    name: str
    seconds: int
    run: Callable[[], object]


CHORES: list[Chore] = []


def chore(*, seconds: int) -> Callable[[Job], Job]:
    def register(job: Job) -> Job:
        CHORES.append(Chore(f"{job.__module__}.{job.__name__}", seconds, job))
        return job

    return register
