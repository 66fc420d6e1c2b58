"""Tools of the mock interview, from choosing the questions to the report card."""

from typing import Annotated, Any

from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext
from pydantic import Field
from pydantic_ai import FunctionToolset, ToolFailed

from runs.study import interviews
from runs.study.models import Attempt
from runs.study.reports import abridged, build_report
from runs.study.tools.filing import file_conversation
from runs.study.tools.notes import LISTED, describe
from runs.tools import current_call, policy

CHOICE_SECONDS = 600
ANSWER_EXCERPT = 3000  # for the model; the whole answer is stored and scored

toolset = FunctionToolset[None]()


@toolset.tool_plain(
    metadata=policy(read_only=True, summary=(gettext_lazy("Asking you"), gettext_lazy("Asked you")))
)
def ask_member(question: str, choices: list[str] | None = None) -> dict[str, Any]:
    """Ask for something that you need in order to go on, such as a topic. It is not scored."""
    return {"answer": current_call().ask(question, choices or [], CHOICE_SECONDS)}


def _planned(result: dict[str, Any]) -> str:
    count = len(result["passages"])
    return ngettext("Chose %(count)d question", "Chose %(count)d questions", count) % {
        "count": count
    }


@toolset.tool_plain(
    metadata=policy(read_only=True, summary=(gettext_lazy("Choosing questions"), _planned))
)
def plan_interview(topic: str, count: Annotated[int, Field(ge=1, le=5)] = 3) -> dict[str, Any]:
    """Choose the passages of a topic to ask about: new ones first, then the weakest."""
    passages = interviews.choose_passages(current_call().user, topic, count)
    if not passages:
        raise ToolFailed(_("There are no notes on “%(topic)s”.") % {"topic": topic})
    file_conversation(passages[0].note.topic)
    return {"passages": [describe(passage) for passage in passages]}


def _asked(result: dict[str, Any]) -> str:
    if result["answer"]:
        return _("Scored %(score)d%% on “%(title)s”") % result
    return _("Time ran out on “%(title)s”") % result


@toolset.tool_plain(
    metadata=policy(
        approval="none", idempotent=True, summary=(gettext_lazy("Asking a question"), _asked)
    )
)
def ask_question(
    passage_id: int, question: str, seconds: Annotated[int, Field(ge=1, le=3600)] = 120
) -> dict[str, Any]:
    """Put one timed interview question to the member, and wait for the answer.

    Use the same passage again for a follow-up. The score counts the passage's key terms in all of
    the answers. The answer is null if the time ran out.
    """
    call = current_call()
    attempt = interviews.begin_attempt(call.user, call.run_id, passage_id)
    if attempt is None:
        raise ToolFailed(_("That passage no longer exists. Its note was changed or deleted."))
    answer = call.ask(question, [], seconds)
    attempt = interviews.record_answer(attempt, call.idempotency_key, question, answer or "")
    return {
        "attempt_id": attempt.pk,
        "title": attempt.title,
        "answer": answer and Truncator(answer).chars(ANSWER_EXCERPT),
        "score": attempt.score,
        "mentioned": attempt.mentioned,
        "missed": attempt.missed,
    }


@toolset.tool_plain(
    metadata=policy(
        approval="none",
        idempotent=True,
        summary=(gettext_lazy("Grading your answer"), gettext_lazy("Graded your answer")),
    )
)
def grade_answer(
    attempt_id: int,
    score: Annotated[int, Field(ge=0, le=100)],
    feedback: Annotated[str, Field(min_length=1, max_length=1000)],
) -> dict[str, Any]:
    """Replace the word-count score with your own judgement, after the last follow-up."""
    call = current_call()
    answered = Attempt.objects.filter(user=call.user, run_id=call.run_id, score__isnull=False)
    if not answered.filter(pk=attempt_id).update(score=score, feedback=feedback):
        raise ToolFailed(_("No such question was answered in this interview."))
    return {"score": score}


@toolset.tool_plain(
    metadata=policy(
        read_only=True,
        summary=(
            gettext_lazy("Preparing the report card"),
            gettext_lazy("Prepared the report card"),
        ),
    )
)
def show_report() -> dict[str, Any]:
    """Show the member their report card. It holds the evidence, so do not repeat that."""
    call = current_call()
    report = build_report(call.user)
    if report["topics"] or report["weak_points"]:
        call.show("report_card", abridged(report))
    return {
        "mastery": {topic["topic"]: topic["mastery"] for topic in report["topics"][:LISTED]},
        "weak_points": report["weak_points"][:LISTED],
    }
