from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "runs.audit"

    def ready(self) -> None:
        from runs.audit import counters, keys, prune, tally  # noqa: F401  (chores and checks)
