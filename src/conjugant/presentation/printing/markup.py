"""A description as an HTML fragment, for notebooks."""

import html
from collections.abc import Mapping, Sequence

from conjugant.errors import printable
from conjugant.presentation.printing.description import Description
from conjugant.presentation.printing.text import MOST_ROWS


def as_html(description: Description, most: int | None = MOST_ROWS) -> str:
    """Return the printed result as HTML, with all of the user's text escaped."""
    headings, *lines = description.cells(most)
    head = _in_tags("th", headings)
    body = "".join(
        f'<tr><th style="text-align:left">{_escaped(name)}</th>{_in_tags("td", values)}</tr>'
        for name, *values in lines
    )
    tables = "".join(as_html(table, most) for table in description.tables)
    # The classes keep a notebook from reading a pair of dollar signs as mathematics.
    return (
        '<div class="conjugant tex2jax_ignore mathjax_ignore">'
        f"{_in_tags('p', description.alerts)}"
        f"<p><strong>{_escaped(description.title)}</strong></p>{_labelled(description.facts)}"
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        f"{_labelled(description.findings)}{tables}{_in_tags('p', description.remarks(most))}</div>"
    )


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _in_tags(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{_escaped(text)}</{tag}>" for text in texts)


def _labelled(facts: Mapping[str, str]) -> str:
    lines = [_escaped(f"{label}: {text}") for label, text in facts.items()]
    return f"<p>{'<br>'.join(lines)}</p>" if lines else ""
