"""What the commands that work on stored data have in common."""

from typing import Any

from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError, call_command


class MigratedCommand(BaseCommand):
    """Works on a new data folder too, before the first `serve`."""

    def execute(self, *args: Any, **options: Any) -> Any:
        call_command("migrate", verbosity=0, interactive=False)
        return super().execute(*args, **options)


def named_user(name: str) -> User:
    try:
        return User.objects.get(username=name)
    except User.DoesNotExist:
        raise CommandError(f"There is no user named {name!r}. `adduser` creates one.") from None
