"""How OpenAI-compatible servers differ in the way they stream the same two calls and answer."""

import json

import pytest

from runs.log.read import events_after
from runs.tools import policy
from tests.support.provider import DONE, call_chunk, chunk, end, text
from tests.support.runs import event_types, messages, start, wait_for

ONE, TWO = '{"n": 1}', '{"n": 2}'
ROLE = chunk({"role": "assistant", "content": ""})
ANSWER = [text("It is"), text(" 3.")]
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def piece(index, arguments):
    return chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})


def whole(arguments, **fields):
    return {"type": "function", "function": {"name": "echo", "arguments": arguments}, **fields}


def crlf(step):
    return f"data:{json.dumps(step)}\r\n\r\n".encode()


IN_PIECES = [
    *(call_chunk("echo", "", 0), piece(0, ONE[:4]), piece(0, ONE[4:])),
    *(call_chunk("echo", "", 1), piece(1, TWO)),
]
FILTERED = {"id": "", "object": "", "created": 0, "model": "", "choices": []}
THOUGHT = chunk({"content": None, "reasoning_content": "private thought"})

DIALECTS = {
    "openai": ([ROLE, *IN_PIECES, *end("tool_calls")], [ROLE, *ANSWER, *end()]),
    # Content filter results come in chunks without choices, or without a delta.
    "azure": (
        [FILTERED | {"prompt_filter_results": []}, *IN_PIECES, *end("tool_calls")],
        [
            FILTERED,
            *ANSWER,
            FILTERED | {"choices": [{"index": 0, "content_filter_results": {}}]},
            *end(),
        ],
    ),
    # Whole calls without index or id, which end with "stop".
    "gemini": (
        [chunk({"tool_calls": [whole(ONE, id=""), whole(TWO, id="")]}, "stop"), DONE],
        [text("It is"), chunk({"content": " 3."}, "stop", usage=USAGE), DONE],
    ),
    # Whole calls, all at index 0.
    "ollama": (
        [call_chunk("echo", ONE), call_chunk("echo", TWO), *end("tool_calls")],
        [
            chunk({"role": "assistant", "content": "", "reasoning": "private thought"}),
            *ANSWER,
            *end(),
        ],
    ),
    # Blank text before the calls, and explicit nulls.
    "vllm": (
        [ROLE, text("\n\n"), *IN_PIECES, *end("tool_calls")],
        [*(step | {"usage": None, "prompt_token_ids": None} for step in ANSWER), *end()],
    ),
    # A null first content, thinking in tags, and timings at the end.
    "llama.cpp": (
        [chunk({"role": "assistant", "content": None}), *IN_PIECES, *end("tool_calls")],
        [
            *map(text, ["<think>", "private thought", "</think>"]),
            *ANSWER,
            chunk({}, "stop", timings={}),
            DONE,
        ],
    ),
    "deepseek": (
        [b": keep-alive\n\n", THOUGHT, *IN_PIECES, *end("tool_calls")],
        [THOUGHT, *ANSWER, chunk({"content": ""}, "stop", usage=USAGE), DONE],
    ),
    "only [DONE] at the end": ([*IN_PIECES, DONE], [*ANSWER, DONE]),
    "no [DONE], and CRLF": (
        [*map(crlf, [*IN_PIECES, chunk({}, "tool_calls")])],
        [*map(crlf, [*ANSWER, chunk({}, "stop")])],
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gives_the_same_run(worker, owner, agent, provider, dialect):
    @agent.tool_plain(metadata=policy(read_only=True))
    def echo(n: int) -> int:
        return n

    provider.script(*DIALECTS[dialect])
    run = start(owner)
    assert messages(wait_for(run, "completed")) == [("completed", "It is 3.")]
    assert provider.results() == ["1", "2"]
    assert "private thought" not in str(events_after(run.id, 0))
    assert not {"run.retrying", "tool.failed"} & set(event_types(run))


def named(*events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


TOKENS = {"input_tokens": 1, "output_tokens": 1}
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "test", "content": []}
RESPONSE = {"id": "r", "object": "response", "created_at": 1, "model": "test", "output": []}
OTHER_APIS = {
    "anthropic:test": (
        named(
            {"type": "message_start", "message": MESSAGE | {"usage": TOKENS}},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": "Four"},
            },
        ),
        named(
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": TOKENS},
            {"type": "message_stop"},
        ),
    ),
    "openai:test": (
        named(
            {"type": "response.created", "response": RESPONSE | {"status": "in_progress"}},
            {
                "type": "response.output_text.delta",
                "item_id": "m",
                "content_index": 0,
                "delta": "Four",
            },
        ),
        named({"type": "response.completed", "response": RESPONSE | {"status": "completed"}}),
    ),
}


@pytest.mark.parametrize("model", OTHER_APIS)
def test_other_apis_take_the_ordinary_path_and_a_cut_is_noticed_there_too(
    worker, owner, agent, provider, settings, monkeypatch, model
):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    settings.COUNTERSIGN_MODEL = model
    beginning, ending = OTHER_APIS[model]
    provider.script(beginning, beginning + ending)
    state = wait_for(start(owner), "completed")
    assert messages(state) == [("interrupted", "Four"), ("completed", "Four")]
