from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.http import QueryDict

from runs.accounts.commands import MigratedCommand
from runs.audit import exports, sheets
from runs.audit.filters import RunFilter


class Command(MigratedCommand):
    help = "Write the history to a file: CSV if its name ends in .csv, else verifiable JSON Lines."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--filter",
            default="",
            dest="selection",
            help="as in the History page's address, such as 'agent=refunds&since=2027-01-01'",
        )

    def handle(self, *, file: Path, selection: str, **options: Any) -> None:
        query = QueryDict(selection)
        chosen = RunFilter(query)
        if unknown := set(query) - set(chosen.filters):
            raise CommandError(f"{min(unknown)!r} is not one of: {', '.join(chosen.filters)}.")
        if not chosen.is_valid():
            raise CommandError(f"The filter is wrong:\n{chosen.errors.as_text()}")
        is_sheet = file.suffix.lower() == ".csv"
        chunks = sheets.run_sheet(chosen.qs) if is_sheet else exports.write(chosen.qs, selection)
        try:
            # An earlier export is evidence, so it is never overwritten.
            with file.open("xb") as output:
                output.writelines(chunks)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from error
        self.stdout.write(f"Wrote {file}.")
