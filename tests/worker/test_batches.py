"""Writes that share a commit still succeed and fail as if each had its own."""

import asyncio

import pytest
from django.contrib.auth.models import Group
from django.db import OperationalError, connection
from django.utils import translation

from runs.log.push import after_commit
from runs.log.transactions import writing
from runs.roles import ROLES
from runs.threads import ConnectedThread
from runs.worker.batches import Batches

pytestmark = pytest.mark.usefixtures("transactional_db")

IS_SQLITE = connection.vendor == "sqlite"


@pytest.fixture
def batches(daphne):
    thread = ConnectedThread("test")
    yield Batches(thread)
    daphne.call(thread.close())


@pytest.fixture
def together(batches, daphne):
    async def gather(writes, run_ids):
        return await asyncio.gather(*map(batches.write, run_ids, writes), return_exceptions=True)

    return lambda *writes, run_ids="1234": daphne.call(gather(writes, run_ids))


def adding(name, then=lambda: None):
    def write():
        with writing():
            Group.objects.create(name=name)
            then()
        return name

    return write


def stored():
    added = Group.objects.exclude(name__in=ROLES)
    return list(added.order_by("id").values_list("name", flat=True))


@pytest.mark.parametrize(("run_ids", "is_shared"), [("12", IS_SQLITE), ("11", False)])
def test_writes_keep_their_order_and_other_runs_share_sqlites_commit(together, run_ids, is_shared):
    seen = []

    def noting(name):
        def note():
            seen.append(f"wrote {name}")
            after_commit(lambda: seen.append(f"pushed {name}"))

        return adding(name, note)

    assert together(noting("a"), noting("b"), run_ids=run_ids) == stored() == ["a", "b"]
    between = ["wrote b", "pushed a"] if is_shared else ["pushed a", "wrote b"]
    assert seen == ["wrote a", *between, "pushed b"]


def test_a_write_that_fails_leaves_nothing_and_harms_no_other(together):
    pushed = []

    def push_and_fail():
        after_commit(lambda: pushed.append(1))
        raise ValueError

    outcomes = together(adding("a"), adding("b", push_and_fail), adding("a"), adding("c"))
    assert [type(outcome).__name__ for outcome in outcomes[1:3]] == ["ValueError", "IntegrityError"]
    assert outcomes[::3] == stored() == ["a", "c"]
    assert pushed == []


def test_no_write_is_reported_done_if_the_database_dropped_its_transaction(together):
    def fill_disk():
        connection.connection.execute("ROLLBACK")
        raise OperationalError("database or disk is full")

    outcomes = together(adding("a"), adding("b", fill_disk))
    assert isinstance(outcomes[1], OperationalError)
    assert [outcome for outcome in outcomes if isinstance(outcome, str)] == stored()
    assert together(adding("c"), adding("d")) == stored()[-2:] == ["c", "d"]


def test_writes_go_on_after_one_that_raises_no_ordinary_exception(together):
    def cancel():
        raise asyncio.CancelledError

    assert together(adding("a", cancel), adding("b"))[1:] == stored() == ["b"]
    assert together(adding("c")) == ["c"]


def test_each_write_has_its_callers_language(batches, daphne):
    async def speak(language):
        with translation.override(language):
            return await batches.write(language, translation.get_language)

    async def both():
        return await asyncio.gather(speak("zh-hans"), speak("en"))

    assert daphne.call(both()) == ["zh-hans", "en"]


def test_a_cancelled_caller_holds_up_no_other(batches, daphne):
    async def cancel_the_first():
        first, second = (asyncio.create_task(batches.write(name, adding(name))) for name in "ab")
        await asyncio.sleep(0)
        first.cancel()
        return await second

    assert daphne.call(cancel_the_first()) == "b"
    assert stored()[-1] == "b"
