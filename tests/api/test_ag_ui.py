"""The real `@ag-ui/client` package against the real server."""

import pytest

from runs.models import Run
from tests.api.support import CUT, REFUSE, call


@pytest.fixture
def agent(npm_client):
    return npm_client("ag-ui")


def shown(report):
    """The texts, the arguments of the calls, and their results."""
    return [
        message.get("content") or message["toolCalls"][0]["function"]["arguments"]
        for message in report["messages"]
        if message["role"] != "activity"
    ]


def interrupts(report):
    return {item["message"]: item["id"] for item in report["endings"][-1]["interrupts"]}


def resume(agent, payloads):
    entries = [
        {"interruptId": key, "status": "resolved", "payload": payload}
        if payload
        else {"interruptId": key, "status": "cancelled"}
        for key, payload in payloads.items()
    ]
    agent.do("run", {"resume": entries})


def test_a_thread_gets_text_tools_and_sources_over_two_turns(agent, script):
    script.play(["Let me ", "look.", call("look_up", item="pen")], ["Found ", "it."])
    agent.do("send", "Pens?")
    agent.ended()
    agent.do("send", "Thanks")
    report = agent.ended(2)
    assert report["endings"] == [{"type": "success"}] * 2
    assert shown(report)[:3] == ["Pens?", "Let me look.", '{"item":"pen"}']
    assert shown(report)[4:] == ["Found it.", "Thanks", "Done."]
    sources = [m["content"]["title"] for m in report["messages"] if m["role"] == "activity"]
    assert sources == ["Catalogue", "Price list"]
    assert Run.objects.values("conversation").distinct().count() == 1


def test_interrupts_are_approved_edited_denied_and_cancelled(agent, script):
    script.play(["Ordering.", *(call("order", item=item) for item in "abcd")])
    agent.do("send", "Order")
    asked = interrupts(agent.ended())
    payloads = {
        asked["Order a"]: {"approved": True},
        asked["Order b"]: {"approved": True, "editedArgs": {"item": "z"}},
        asked["Order c"]: {"approved": False, "reason": "Too dear"},
        asked["Order d"]: None,
    }
    resume(agent, payloads)
    report = agent.ended(2)
    assert report["endings"][-1] == {"type": "success"}
    assert sorted(script.effects) == ["ordered a", "ordered z"]
    assert "Too dear" in str(script.requests[-1])
    assert sorted(item[9] for item in shown(report) if '"item"' in item) == list("acdz")
    assert (len(shown(report)), shown(report)[1], shown(report)[-1]) == (11, "Ordering.", "Done.")


def test_a_payload_that_does_not_say_yes_or_no_decides_nothing(agent, script, api):
    script.play([call("order", item="pen")])
    agent.do("send", "Order")
    resume(agent, {interrupts(agent.ended())["Order pen"]: {"approved": "yes"}})
    assert "payload.approved" in agent.ended(2)["endings"][-1]["message"]
    assert api.pending()


def test_an_interrupt_that_was_decided_elsewhere_can_be_resumed(agent, script, api):
    script.play([call("order", item="pen")])
    agent.do("send", "Order")
    asked = interrupts(agent.ended())
    api.decide(*api.pending())
    api.reach({"id": Run.objects.get().id}, "completed")
    resume(agent, {asked["Order pen"]: None})
    assert shown(agent.ended(2)) == ["Order", '{"item":"pen"}', "ordered", "Done."]


def test_a_question_is_an_interrupt(agent, script):
    script.play([call("ask_colour")])
    agent.do("send", "Paint")
    resume(agent, {interrupts(agent.ended())["Which colour?"]: {"answer": "red"}})
    assert shown(agent.ended(2)) == ["Paint", "{}", "red", "Done."]


def test_the_stream_waits_for_a_reviewer(agent, script, api_of, reviewer):
    script.play([call("refund", cents=5)])
    agent.do("send", "Refund")
    assert agent.shows("toolCalls")["endings"] == []
    signer = api_of(reviewer)
    signer.decide(*signer.pending())
    assert shown(agent.ended()) == ["Refund", '{"cents":5}', "refunded", "Done."]


def test_running_again_reconnects_and_sends_only_the_rest(agent, script):
    script.play([call("look_up", item="pen")], ["First 😀 ", script.hold, "second."])
    agent.do("send", "Pens?")
    agent.shows("First")
    agent.do("stop")
    agent.ended()
    script.hold.set()
    agent.do("run")
    report = agent.ended(2)
    assert (len(shown(report)), shown(report)[-1]) == (4, "First 😀 second.")
    assert Run.objects.count() == 1


def test_text_that_was_cut_off_is_taken_back(agent, script):
    script.play(
        ["Hi."],
        ["Looking.", call("look_up", item="pen")],
        ["Cut", script.hold, CUT],
    )
    agent.do("send", "Hello")
    agent.ended()
    agent.do("send", "Pens?")
    before = shown(agent.shows("Cut"))
    script.hold.set()
    report = agent.ended(2)
    assert report["endings"][-1] == {"type": "success"}
    assert shown(report) == [*before[:-1], "Done."]


def test_a_stopped_run_is_cancelled_and_a_failed_one_is_an_error(agent, script, api):
    script.play(["First", script.hold], REFUSE)
    agent.do("send", "Hello")
    agent.shows("First")
    api.post(f"/runs/{Run.objects.get().id}/cancel")
    assert agent.ended()["endings"] == [{"type": "cancelled"}]
    agent.do("send", "Again")
    ending = agent.ended(2)["endings"][-1]
    assert (ending["type"], ending["code"]) == ("error", Run.objects.get(number=2).failure)


def test_a_bad_token_is_an_error(npm_client):
    agent = npm_client("ag-ui", token="cs_wrong")
    agent.do("send", "Hello")
    assert "401" in agent.ended()["endings"][0]["message"]
