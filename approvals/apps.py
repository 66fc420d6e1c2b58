from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals import expiry  # noqa: F401  (registers its chore)
        from approvals.gate import ApprovalGate
        from runs import gate

        gate.install(ApprovalGate())
