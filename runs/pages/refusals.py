"""Answers a refused action on a page with its message and status."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from runs.refusals import Refusal


class RefusalMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refusal):
            return None
        return HttpResponse(error.message, status=error.status, content_type="text/plain")
