"""Turns untrusted Markdown into safe HTML: raw HTML stays text, and nothing is ever fetched."""

import re
from html import escape, unescape

import comrak
import nh3
from django.utils.translation import gettext as _

from runs.live.highlight import highlight

_extensions = comrak.ExtensionOptions()
_extensions.autolink = True
_extensions.cjk_friendly_emphasis = True
_extensions.strikethrough = True
_extensions.table = True
_extensions.tasklist = True
_output = comrak.RenderOptions()
_output.escape = True
_output.hardbreaks = True
_output.compact_html = True

_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"},
    attributes={
        "a": {"href", "title"},
        "code": {"class"},
        "ol": {"start"},
        "td": {"align"},
        "th": {"align"},
    },
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)

DELIMITER_ROW = re.compile(r"^[ \t>|:]*+-[-|: \t]*+$", re.MULTILINE)
_TOO_DEEP = re.compile(r"\n(?:[ \t]*+(?:>|[-+*][ \t]|\d{1,9}[.)][ \t])){100}")
# These match comrak's own tags only, since it has escaped every "<" of the text.
_IMAGE = re.compile(r'<img src="([^"]*)" alt="([^"]*)"[^>]*>')
_CHECKBOX = re.compile(r'<input type="checkbox"( checked="")? disabled="" />')
_CODE = re.compile(r'<pre><code(?: class="language-([^"]*)")?>([^<]*)</code></pre>')


def to_html(source: str, *, finished: bool = True) -> str:
    """Code is highlighted, and can be copied, only once it is `finished`."""
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    if _is_too_costly(source):
        return f'<p class="verbatim">{escape(source)}</p>'
    html = comrak.render_markdown(source, _extensions, None, _output)
    if "<i" in html:
        html = _IMAGE.sub(lambda image: f'<a href="{image[1]}">{image[2] or image[1]}</a>', html)
        html = _CHECKBOX.sub(lambda box: "☑" if box[1] else "☐", html)
    if "<a " in html:  # addresses are the only attributes that the text controls
        html = _cleaner.clean(html)
    if "<pre>" in html:
        html = _CODE.sub(_finished_code if finished else _growing_code, html)
    if "<table>" in html:
        html = html.replace("<table>", '<div class="table" tabindex="0"><table>')
        html = html.replace("</table>", "</table></div>")
    return html


def _is_too_costly(source: str) -> bool:
    """Deep nesting, or a table whose short rows would be padded to more cells than it has text."""
    if "|" in source:
        columns = max((row.count("|") for row in DELIMITER_ROW.findall(source)), default=0)
        if columns * source.count("\n") > len(source) + 200:
            return True
    return source.count("*") + source.count("_") > 20_000 or bool(_TOO_DEEP.search("\n" + source))


def _growing_code(block: re.Match[str]) -> str:
    language = block[1] or ""
    return f'<div class="code" data-language="{language}"><pre tabindex="0">{block[2]}</pre></div>'


def _finished_code(block: re.Match[str]) -> str:
    language = block[1] or ""
    return (
        f'<div class="code" data-language="{language}">'
        f'<button class="quiet small" data-copy="" aria-label="{escape(_("Copy code"))}"></button>'
        f'<pre tabindex="0">{highlight(unescape(block[2]), language)}</pre></div>'
    )
