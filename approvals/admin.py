"""Approvals and decisions in the Django admin, read-only. Deciding is done on their own pages."""

from django.contrib import admin

from approvals.models import Approval, Decision
from runs.admin import ReadOnlyAdmin


@admin.register(Approval)
class ApprovalAdmin(ReadOnlyAdmin):
    list_display = ["tool", "agent", "requester_name", "status", "version", "created_at"]
    list_filter = ["status"]
    ordering = ["-created_at"]


@admin.register(Decision)
class DecisionAdmin(ReadOnlyAdmin):
    list_display = ["at", "user_name", "role", "decision", "approval"]
    exclude = ["user", "edit_digest"]
    ordering = ["-id"]
