import logging

from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse

from runs.models import Run

logger = logging.getLogger(__name__)


def healthz(request: HttpRequest) -> JsonResponse:
    """Whether this process can serve. The database is all that it needs for that."""
    try:
        Run.objects.exists()
    except DatabaseError as error:
        logger.warning("Cannot read the database: %s", error)
        return JsonResponse({"status": "database_unavailable"}, status=503)
    return JsonResponse({"status": "ok"})
