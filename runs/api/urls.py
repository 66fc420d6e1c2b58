from django.urls import path

from runs.api import health, pages

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("tokens/", pages.tokens, name="tokens"),
    path("tokens/<uuid:token_id>/revoke", pages.revoke, name="revoke_token"),
]
