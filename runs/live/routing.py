from django.urls import path

from runs.live.tabs import TabSocket

urlpatterns = [path("ws/live/", TabSocket.as_asgi)]
