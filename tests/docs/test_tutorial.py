"""Follows docs/tutorial.md with the code on that page, in a real server process."""

import re
from pathlib import Path

from runs import actions
from tests.support.runs import decide, messages, pending, start, state_of, wait_for

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorials_agent_previews_counts_reviewers_and_undoes(
    serve, owner, reviewer, second_reviewer, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    serve("\n\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)))

    def answer_to(prompt):
        return messages(wait_for(start(owner, prompt, "refunds"), "completed"))[-1][1]

    small = start(owner, "Refund $25 of A-100", "refunds")
    large = start(owner, "Refund $600 of A-200", "refunds")
    [approval] = pending(wait_for(small, pending))
    assert approval.plan.preview.impact == "Leaves $15.00 of $40.00."
    decide(approval, reviewer)
    [refund] = wait_for(small, "completed").effects
    assert refund.summary == "Refunded $25.00"
    assert "only $15.00 left" in answer_to("Refund $25 of A-100")

    [approval] = pending(wait_for(large, pending))
    decide(approval, reviewer)
    assert pending(state_of(large))[0].missing.quorum == 1
    decide(approval, second_reviewer)
    assert messages(wait_for(large, "completed"))[-1][1] == "The refund has been made."
    assert "$300.00 left" in answer_to("What is left of A-200?")

    actions.undo_call(small.id, refund.id, actor=owner)
    decide(*pending(wait_for(small, pending)), reviewer)
    wait_for(small, lambda state: state.effects[0].undo == "undone")
    assert "$40.00 left" in answer_to("What is left of A-100?")
