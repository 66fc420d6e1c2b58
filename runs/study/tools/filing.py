"""Listing a conversation under the first topic that it touches."""

from runs.study.models import Filing
from runs.tools import current_call


def file_conversation(topic: str) -> None:
    Filing.objects.get_or_create({"topic": topic}, conversation_id=current_call().conversation_id)
