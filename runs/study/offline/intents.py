"""Telling from keywords what a prompt asks for. Anything else is a search of the notes."""

import re
from typing import Literal

Intent = Literal["email", "publish", "export", "remember", "report", "interview", "question"]

# An English command starts with its verb, so "How does publish/subscribe work?" is a question.
_COURTESY = (
    r"please|now|just|ok|okay|thanks|hi|hey|hello|coach|let's|help me(?: to)?"
    r"|(?:can|could|will|would) you|(?:can|could|may) i"
    r"|(?:i want|i need|i'd like|i would like)(?: you)? to"
)
_OPENING = rf"^\W*(?:(?:{_COURTESY})\W+)*"
_QUOTED = r"[\"“《「]([^\"”》」]+)[\"”》」]"
_NOT_ASKING = r"^(?!.*(?:什么|如何|怎么|怎样))"

_PATTERNS: dict[Intent, str] = {
    "email": rf"{_OPENING}(?:e-?mail|mail|send)\b.*\b(?:report|results?)\b"
    rf"|{_NOT_ASKING}(?=.*(?:邮件|发送|发给|发到))(?=.*(?:报告|成绩))",
    "publish": rf"{_OPENING}(?:(?:publish|share)(?: |\W*$)|make\b.*\bpublic\b)"
    r"|\bpublish (?:it\W*$|(?:my|a|the|this|that) (?:\w+ )?notes?\b)"
    rf"|{_NOT_ASKING}(?=.*(?:发布|公开))(?=.*(?:笔记|它|这篇|帮我))|^\W*请?发布\W*$",
    "export": rf"{_OPENING}(?:export|download)\b|{_NOT_ASKING}(?=.*(?:导出|下载))(?=.*笔记)",
    "remember": rf"{_OPENING}(?:save|remember|add)\b.*\bweak points?\b"
    r"|^(?=.*(?:保存|记录|记为|记下))(?=.*薄弱点)",
    "report": r"\breport card\b|\bmy (?:report|progress|weak points|scores?)\b|\bhow am i doing\b"
    r"|成绩单|(?:学习|我的)(?:报告|进度|薄弱点)",
    "interview": rf"\bmock interview\b|\b(?:interview|quiz|test) me\b"
    rf"|{_OPENING}(?:interview|quiz)\b|模拟面试|面试我|考考我|测验",
}


def intent_of(prompt: str) -> Intent:
    opening = " ".join(re.sub(_QUOTED, " ", prompt[:300]).split()).casefold().replace("’", "'")
    for intent, pattern in _PATTERNS.items():
        if re.search(pattern, opening):
            return intent
    return "question"


def named_in(prompt: str, names: list[str]) -> str | None:
    """The longest of the names that the prompt spells out as whole words."""
    named = [
        name
        for name in names
        if re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", prompt, re.IGNORECASE)
    ]
    return max(named, key=len, default=None)


def subject_of(prompt: str) -> str:
    """What is in quotes, or follows "on", "about" or a colon."""
    match = re.search(
        rf"{_QUOTED}|(?:\b(?:on|about) |[:：])([^,，]+)|关于([^,，的]+)",
        prompt[:1000],
        re.IGNORECASE,
    )
    return match[match.lastindex or 0].strip(" .?!。？！") if match else ""


def address_in(prompt: str) -> str | None:
    match = re.search(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+", prompt[:1000], re.ASCII)
    return match[0].lstrip("'") if match else None


def number_before(unit: str, prompt: str) -> int | None:
    match = re.search(rf"(?<!\d)(\d{{1,4}})[ -]?(?:{unit})", prompt, re.IGNORECASE)
    return int(match[1]) if match else None
