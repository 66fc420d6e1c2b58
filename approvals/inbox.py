"""What waits for a person, and the filters over it."""

from dataclasses import dataclass
from datetime import timedelta

from django import forms
from django.contrib.auth.models import User
from django.db.models import Count, Max, QuerySet, Sum
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals import access
from approvals.models import Approval, State

SOON = timedelta(hours=1)
# Each filter that offers the values that occur, and its column.
FACETS = {"agent": "agent", "tool": "tool", "requester": "requester_name"}


@dataclass(frozen=True)
class Summary:
    count: int
    mark: str  # differs whenever the list of what waits does


def summary(user: User) -> Summary:
    waiting = access.decidable(user).aggregate(
        count=Count("*"), newest=Max("created_at"), missing=Sum("awaits_reviewers")
    )
    unsettled = access.settleable(user).count()
    mark = f"{waiting['count']} {waiting['newest']} {waiting['missing']} {unsettled}"
    return Summary(waiting["count"] + unsettled, mark)


class InboxFilter(forms.Form):
    state = forms.ChoiceField(
        label=_("State"),
        required=False,
        choices=[("", _("Waiting for me")), *State.choices, ("all", _("All"))],
    )
    # Plain text, so that a saved link still works once its last match has been decided.
    agent = forms.CharField(label=_("Agent"), required=False, widget=forms.Select)
    tool = forms.CharField(label=_("Tool"), required=False, widget=forms.Select)
    requester = forms.CharField(label=_("Requester"), required=False, widget=forms.Select)
    soon = forms.BooleanField(label=_("Expires within an hour"), required=False)

    def approvals(self, user: User) -> QuerySet[Approval]:
        if not self.is_valid():
            return Approval.objects.none().order_by("id")
        chosen = self.cleaned_data
        found = self._in_state(user).filter(
            **{column: chosen[name] for name, column in FACETS.items() if chosen[name]}
        )
        if chosen["soon"]:
            return found.filter(status=State.PENDING, expires_at__lte=timezone.now() + SOON)
        return found

    def offer_choices(self, user: User) -> None:
        """Fill each list with the values that occur in the chosen state."""
        self.is_valid()
        rows = list(self._in_state(user).order_by().values(*FACETS.values()).distinct())
        for name, column in FACETS.items():
            values = {row[column] for row in rows} | {self.cleaned_data.get(name, "")}
            choices = [(value, value or _("Any")) for value in sorted(values | {""})]
            self.fields[name].widget.choices = choices

    def _in_state(self, user: User) -> QuerySet[Approval]:
        state = self.cleaned_data.get("state")
        if not state:
            return access.decidable(user)
        found = access.addressed_to(user)
        if state != "all":
            found = found.filter(status=state)
        return found.order_by("expires_at" if state == State.PENDING else "-created_at")
