"""Finding, naming and archiving one's conversations."""

from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Exists, JSONField, OuterRef, Q, QuerySet
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.utils.translation import gettext as _

from runs import access
from runs.log.events import MessageCompleted
from runs.log.read import CHAINED
from runs.log.storable import storable_text
from runs.models import Conversation, Run
from runs.refusals import Invalid

MAX_TITLE_CHARACTERS = 200


def recent(user: User, *, archived: bool = False) -> QuerySet[Conversation]:
    return Conversation.objects.filter(user=user, archived=archived).order_by("-updated_at")


def search(user: User, words: str) -> QuerySet[Conversation]:
    """Conversations, archived ones too, with `words` in the title, a prompt or an answer."""
    words = storable_text(words.strip()[:MAX_TITLE_CHARACTERS])
    answers = CHAINED.alias(text=KeyTextTransform("text", Cast("data", JSONField()))).filter(
        run=OuterRef("pk"), type=MessageCompleted.type, text__icontains=words
    )
    runs = Run.objects.filter(
        Q(prompt__icontains=words) | Exists(answers), conversation=OuterRef("pk")
    )
    found = Conversation.objects.filter(Q(title__icontains=words) | Exists(runs), user=user)
    return found.order_by("-updated_at")


def rename(conversation_id: UUID | str, title: str, *, actor: User) -> Conversation:
    conversation = access.get_conversation(actor, conversation_id)
    conversation.title = " ".join(storable_text(title).split())
    if not 0 < len(conversation.title) <= MAX_TITLE_CHARACTERS:
        message = _("A title has 1 to %(limit)d characters.")
        raise Invalid("bad_title", message % {"limit": MAX_TITLE_CHARACTERS})
    conversation.save(update_fields=["title"])
    return conversation


def set_archived(conversation_id: UUID | str, archived: bool, *, actor: User) -> Conversation:
    """Take it off the list, or put it back. Its runs go on, and stay on record."""
    conversation = access.get_conversation(actor, conversation_id)
    conversation.archived = archived
    conversation.save(update_fields=["archived"])
    return conversation
