"""Answers a refused action with its message and status: as a page, or as text for a script."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from runs.refusals import Refusal


class RefusalMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refusal):
            return None
        if "HX-Request" in request.headers:
            return as_text(error.message, error.status)
        return render(request, "errors/refused.html", {"refusal": error}, status=error.status)


def as_text(message: str, status: int) -> HttpResponse:
    return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
