from django.urls import path

from approvals.news import NewsSocket

urlpatterns = [path("ws/approvals/", NewsSocket.as_asgi)]  # type: ignore[arg-type]
