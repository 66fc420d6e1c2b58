"""Runs and their events in the Django admin: to read, and never to change, even for superusers."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from runs.models import Event, Run


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Run)
class RunAdmin(ReadOnlyAdmin):
    list_display = ["id", "user_name", "agent", "status", "created_at"]
    list_filter = ["status"]
    ordering = ["-created_at"]


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["run_id", "seq", "type", "actor", "at"]
    ordering = ["-id"]
