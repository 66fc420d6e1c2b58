from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import pre_save


class ApiConfig(AppConfig):
    name = "runs.api"
    verbose_name = "API"

    def ready(self) -> None:
        from runs.api.tokens import revoke_with_password

        pre_save.connect(revoke_with_password, sender=settings.AUTH_USER_MODEL)
