from django.urls import path
from django.views.generic import View

urlpatterns = [
    path("", View.as_view(), name="home"),
    path("c/<uuid:conversation_id>/", View.as_view(), name="conversation"),
    path("runs/<uuid:run_id>/", View.as_view(), name="run"),
    path("artifacts/<uuid:artifact_id>/", View.as_view(), name="artifact"),
]
