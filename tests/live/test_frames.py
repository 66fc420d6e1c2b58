import pytest
from django.utils import timezone
from pydantic_ai import Agent

from runs.live.frames import Framer
from runs.live.partials import Audience
from runs.log.events import Event
from runs.log.parts import DataPart, MessagePart, RunState
from runs.models import Status
from runs.tools import setup
from tests.support.answers import SHAPES, tokens

RUN = "0b0e7a52-6f0b-4f3e-9d0a-3c1f6d2a9b11"


def streaming(*parts):
    by_id = {part.id: part for part in (*parts, MessagePart(id="m"))}
    state = RunState(
        id=RUN, agent="test", status=Status.RUNNING, last_seq=3, open_message="m", parts=by_id
    )
    return Framer(state, 1, Audience.OWNER)


def advance(framer, kind, **data):
    return framer.advance([Event(RUN, framer.state.last_seq + 1, kind, timezone.now(), data)])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_answer_costs_under_150_bytes_a_token_even_at_one_token_a_frame(shape):
    framer, answer = streaming(), tokens(shape, 5000)
    frames = [advance(framer, "message.delta", message_id="m", text=token) for token in answer]
    whole = {"message_id": "m", "text": "".join(answer), "status": "completed"}
    frames.append(advance(framer, "message.completed", **whole))
    assert sum(len(frame.text.encode()) for frame in frames) / len(answer) < 150


def test_an_event_of_a_newer_release_is_a_placeholder():
    assert (
        "cannot show a step of the kind “tool.paused”" in advance(streaming(), "tool.paused").text
    )


@pytest.mark.parametrize(
    ("source", "shown"), [("<em>{{ value }}</em>", "<em>&lt;3</em>"), ("{% broken %}", "&lt;3")]
)
def test_a_custom_part_uses_its_template_or_else_shows_its_value(
    use_agent, tmp_path, settings, source, shown
):
    (tmp_path / "score.html").write_text(source)
    engine = settings.TEMPLATES[0]
    settings.TEMPLATES = [engine | {"DIRS": [*engine["DIRS"], tmp_path]}]
    scorer = Agent(name="test")
    setup(scorer, parts={"score": "score.html"})
    use_agent(scorer)
    assert shown in streaming(DataPart(id="d", name="score", value="<3")).snapshot().text
