from django.urls import path

from runs.live.tabs import TabSocket

# Channels routes ASGI applications with `path`, whose stubs know only views.
urlpatterns = [path("ws/live/", TabSocket.as_asgi)]  # type: ignore[arg-type]
