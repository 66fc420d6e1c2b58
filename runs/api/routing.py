from django.urls import re_path

from runs.api.gateway import gateway

# /api/docs is a page, and takes the ordinary way.
urlpatterns = [re_path(r"^(?=api/(?!docs$)|healthz$)", gateway)]  # type: ignore[arg-type]
