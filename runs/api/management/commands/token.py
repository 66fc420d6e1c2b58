from typing import Any

from django.core.management import CommandError, CommandParser

from runs.accounts.commands import MigratedCommand, named_user
from runs.api.pages import TokenForm
from runs.api.tokens import create_token
from runs.refusals import Refusal


class Command(MigratedCommand):
    help = "Print a new API token for a user. Only its hash is stored."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="the user's name")
        parser.add_argument("--label", default="Command line", help="what the token is for")

    def handle(self, *, name: str, label: str, **options: Any) -> None:
        user = named_user(name)
        if not user.is_active:
            raise CommandError(f"{name} is deactivated, so a token would not work.")
        form = TokenForm({"name": label})
        if not form.is_valid():
            raise CommandError(f"--label: {form.errors['name'][0]}")
        try:
            self.stdout.write(create_token(user, form.cleaned_data["name"]))
        except Refusal as refusal:
            raise CommandError(refusal.message) from refusal
