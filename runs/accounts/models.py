from django.conf import settings
from django.db import models


class Invitation(models.Model):
    """A one-time link that creates an account. Only the digest of its token is stored."""

    digest = models.CharField(max_length=64, unique=True)
    roles = models.JSONField(default=list)
    note = models.CharField(max_length=100, blank=True)
    # Empty for the link that creates the first admin.
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.note
