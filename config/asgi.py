"""Sockets and event streams go to consumers; everything else goes to Django's views."""

import django
from channels.routing import ProtocolTypeRouter, URLRouter
from django.urls import re_path

django.setup()

from approvals import routing as reviews  # noqa: E402
from config.handler import PageHandler  # noqa: E402
from runs.api import routing as streams  # noqa: E402  (models need Django set up)
from runs.live import routing as sockets  # noqa: E402

application = ProtocolTypeRouter(
    {
        "http": URLRouter([*streams.urlpatterns, re_path("", PageHandler())]),  # type: ignore[arg-type]
        "websocket": URLRouter([*sockets.urlpatterns, *reviews.urlpatterns]),
    }
)
