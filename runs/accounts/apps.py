from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class AccountsConfig(AppConfig):
    name = "runs.accounts"
    verbose_name = _("Accounts")

    def ready(self) -> None:
        import config.checks  # noqa: F401  (registers them)
        from runs.accounts.actions import create_role_groups

        post_migrate.connect(create_role_groups, sender=self)
