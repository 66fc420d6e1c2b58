"""A stored log and an export in format version 1, which every release must keep opening.

Never write these files again: a failure here means that sites would lose their history.
"""

from pathlib import Path

import pytest

from runs.log.parts import MessagePart, ToolPart
from runs.log.read import read_state
from runs.models import Run
from tests.audit.history import command

FILES = Path(__file__).parent / "version1"
KEY = ("--public-key", FILES / "site.pub")


@pytest.fixture
def stored(db):
    assert command("loaddata", "--ignorenonexistent", FILES / "stored.jsonl")[0]


def test_the_export_verifies():
    ok, output = command("verify", FILES / "export.jsonl", *KEY)
    assert ok, output
    assert "Checked 5 runs" in output


def test_the_stored_log_verifies_and_agrees_with_the_export(stored):
    assert command("verify", *KEY)[0]
    assert command("verify", FILES / "export.jsonl", "--compare", *KEY)[0]


def test_the_stored_log_folds_and_is_drawn(stored, staff):
    state = read_state(Run.objects.get(prompt="退款 order 1042"))
    assert [part.text for part in state.all(MessagePart)] == ["已退款 **4.00** 🙂"]
    refund = state.all(ToolPart)[1]
    assert (refund.arguments, refund.undo) == ({"cents": 400}, "undone")
    for run in Run.objects.all():
        assert "owner asked test" in staff.get(f"/audit/runs/{run.id}/").text
        assert 'class="transcript"' in staff.get(f"/audit/runs/{run.id}/replay/").text
