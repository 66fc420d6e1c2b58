"""Tags for showing runs: `{% load transcript %}`."""

import json
import re

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from runs.live.markdown import finished_pieces
from runs.live.partials import Audience, Partials
from runs.log.parts import RunState

register = template.Library()

MAX_SHOWN_CHARACTERS = 4000


@register.simple_tag
def transcript(state: RunState) -> SafeString:
    """A run as its owner saw it, without buttons. It needs chat/styles.html."""
    return format_html('<div class="transcript">{}</div>', Partials(state, Audience.REPLAY).run())


@register.filter
def markdown(text: str) -> SafeString:
    """Untrusted Markdown as HTML, for an element of the class `prose`."""
    return mark_safe("".join(finished_pieces(str(text))))


@register.filter
def as_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:MAX_SHOWN_CHARACTERS]}…"


@register.filter
def is_web_address(url: str) -> bool:
    """Whether a tool's URL may be linked to: a web page, or a path on this site."""
    return bool(re.match(r"https?://|/(?![/\\\s])", url, re.IGNORECASE))
