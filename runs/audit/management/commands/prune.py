from typing import Any

from django.core.management import CommandError, CommandParser

from runs.accounts.commands import MigratedCommand
from runs.audit.prune import prune

MOST_DAYS = 36_500


class Command(MigratedCommand):
    help = "Drop the text deltas of runs that ended more than N days ago. The text itself stays."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--days", type=int, required=True, metavar="N")

    def handle(self, *, days: int, **options: Any) -> None:
        if not 0 <= days <= MOST_DAYS:
            raise CommandError(f"--days must be between 0 and {MOST_DAYS}.")
        self.stdout.write(f"Dropped {prune(days):,} text deltas.")
