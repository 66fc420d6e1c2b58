from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.live import blocks
from runs.live.blocks import GrowingText
from runs.live.markdown import finished_pieces, growing_piece
from tests.support.answers import SHAPES, tokens

LINES = [
    *(
        "",
        "",
        "plain words. More",
        "# Title",
        "===",
        "---",
        "> quote",
        "    indented",
        "😀 **注意：**请",
    ),
    *("- item", "  - inner", "1. one", "   more", "| a | b |", "| - | - |", "long " * 30),
    *("```", "```py", "~~~", "````", "   ```", "`` `"),
]
documents = st.lists(st.sampled_from(LINES), max_size=25).map("\n".join)


def spliced(pieces, splice):
    """What the browser does with a splice."""
    html = list(splice.html)
    if splice.front or splice.back:
        last = pieces[-1]
        html[0] = last[: splice.front] + html[0] + last[len(last) - splice.back :]
    return pieces[: splice.position] + html


@settings(max_examples=200, derandomize=True, deadline=None)
@given(documents, st.integers(1, 60))
def test_a_page_that_follows_the_splices_equals_one_drawn_afresh(text, size):
    with mock.patch.object(blocks, "PIECE", 40):
        growing = GrowingText()
        page = list(growing.pieces)
        for start in range(0, len(text), size):
            page = spliced(page, growing.add(text[start : start + size]))
        assert page == GrowingText(text).pieces
        assert spliced(page, growing.finish(text)) == finished_pieces(text)


def test_a_link_may_be_defined_in_a_later_block():
    text = "See [it][1].\n\nMore.\n\n[1]: https://example.org"
    splice = GrowingText(text).finish(text)
    assert splice.position == 0
    assert 'href="https://example.org"' in splice.html[0]


def test_a_finished_block_is_not_sent_again():
    text = "First.\n\n```py\nimport os\n```\n\nLast."
    growing = GrowingText(text)
    assert "keyword" in growing.pieces[1]
    assert growing.finish(text).html == []


def test_lists_that_follow_each_other_are_not_redrawn_at_the_end():
    text = "1. step\n- detail\n" * 500
    assert len(GrowingText(text).finish(text).html) <= 1


@pytest.mark.parametrize("shape", SHAPES)
def test_a_token_is_drawn_with_a_bounded_amount_of_the_text_before_it(shape):
    growing = GrowingText()
    with mock.patch.object(blocks, "growing_piece", wraps=growing_piece) as draw:
        for token in tokens(shape, 3000):
            growing.add(token)
    assert max(len(call.args[0]) for call in draw.call_args_list) < 3 * blocks.PIECE


def test_the_pieces_of_a_long_table_or_fence_are_still_a_table_or_code():
    assert all("<td" in piece for piece in GrowingText("".join(tokens("table", 2000))).pieces)
    assert all("<pre" in piece for piece in GrowingText("".join(tokens("code", 2000))).pieces)
