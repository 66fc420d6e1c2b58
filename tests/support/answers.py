"""Long Markdown answers of each shape, as the tokens that a model would send."""

import re
from itertools import count, islice


def _paragraph():
    for number in count():
        yield f"Sentence {number} has **bold** words, `code` and a little more to say. "


def _table():
    yield "| Item | Count | Note |\n| --- | ---: | --- |\n"
    for number in count():
        yield f"| item {number} | {number * 7} | a **short** note |\n"


def _code():
    yield "```python\n"
    for number in count():
        yield f'def step_{number}(value):\n    return value * {number} + len("text")  # why\n\n'


def _coloured():
    while True:
        yield f"{''.join(islice(_code(), 280))}```\n\n"


def _list():
    for number in count(1):
        marker = f"{number}. "
        yield f"{marker}Step {number} needs *care*\n{' ' * len(marker)}- and has a detail\n"


def _lists():
    for number in count(1):
        yield f"1. Step {number} needs *care*\n- and has a detail\n"


def _chinese():
    while True:
        yield "这是一个没有空格的长段落，**注意：**请确认。"


def _mixed():
    for number in count():
        yield f"## Part {number}\n\n{''.join(islice(_paragraph(), 5))}\n\n"
        yield f"{''.join(islice(_code(), 5))}```\n\n{''.join(islice(_table(), 6))}\n"
        yield f"{''.join(islice(_list(), 3))}\nSee [the page](https://example.org/{number}).\n\n"


SHAPES = {
    "paragraph": _paragraph,
    "table": _table,
    "code": _code,
    "coloured": _coloured,
    "list": _list,
    "lists": _lists,
    "chinese": _chinese,
    "mixed": _mixed,
}


def tokens(shape, amount):
    pieces = (token for text in SHAPES[shape]() for token in re.findall(r"\s*\S{1,5}|\s+", text))
    return list(islice(pieces, amount))
