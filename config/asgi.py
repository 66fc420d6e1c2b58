"""Sockets and event streams go to consumers; everything else goes to Django's views."""

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import re_path

views = get_asgi_application()

from approvals import routing as reviews  # noqa: E402
from runs.api import routing as streams  # noqa: E402  (models need Django set up)
from runs.live import routing as sockets  # noqa: E402

application = ProtocolTypeRouter(
    {
        "http": URLRouter([*streams.urlpatterns, re_path("", views)]),  # type: ignore[arg-type]
        "websocket": URLRouter([*sockets.urlpatterns, *reviews.urlpatterns]),
    }
)
