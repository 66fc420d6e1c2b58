"""What the page's buttons post. Each answers with no content: the change arrives as a frame."""

from collections.abc import Callable
from uuid import UUID

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect

from runs import access, actions
from runs.models import Run
from runs.pages.members import signed_in
from runs.refusals import Invalid


@require_POST
@signed_in
def send(request: HttpRequest, user: User) -> HttpResponse:
    conversation_id = request.POST.get("conversation") or None
    run = actions.start_run(
        actor=user,
        agent=request.POST.get("agent", ""),
        prompt=request.POST.get("prompt", ""),
        conversation_id=conversation_id,
        idempotency_key=request.POST.get("key"),
    )
    if conversation_id is None and "HX-Request" in request.headers:
        return HttpResponseClientRedirect(run.conversation.get_absolute_url())
    return _done(request, run)


@require_POST
@signed_in
def act(request: HttpRequest, user: User, run_id: UUID, action: Callable[..., Run]) -> HttpResponse:
    return _done(request, action(run_id, actor=user))


@require_POST
@signed_in
def answer(request: HttpRequest, user: User, run_id: UUID, question_id: str) -> HttpResponse:
    text = request.POST.get("answer", "")
    return _done(request, actions.answer_question(run_id, question_id, text, actor=user))


@require_POST
@signed_in
def undo(request: HttpRequest, user: User, run_id: UUID, call_id: str) -> HttpResponse:
    return _done(request, actions.undo_call(run_id, call_id, actor=user))


@require_http_methods(["GET", "POST"])
@signed_in
def settle(request: HttpRequest, user: User, run_id: UUID, call_id: str) -> HttpResponse:
    """The form is loaded by itself, because who may settle differs among a run's viewers."""
    if request.method == "GET":
        call = access.find(access.get_run(user, run_id).calls.all(), call_id)
        return render(request, "chat/settle.html", {"may_settle": access.may_settle(user, call)})
    outcome = request.POST.get("happened")
    if outcome not in ("yes", "no"):
        raise Invalid("no_outcome", _("Say whether it happened."))
    note = request.POST.get("note", "")
    run = actions.settle_call(run_id, call_id, happened=outcome == "yes", note=note, actor=user)
    return _done(request, run)


def _done(request: HttpRequest, run: Run) -> HttpResponse:
    return HttpResponse(status=204) if "HX-Request" in request.headers else redirect(run)
