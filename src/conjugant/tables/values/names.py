"""Names and labels without the differences that a reader cannot see."""

import re
from functools import lru_cache
from unicodedata import normalize

_WORD_BREAK = re.compile(r"[\s_.]+")


def encodable(text: str) -> str:
    """Return the text with lone surrogates spelled out. Python makes them of stray bytes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def tidy(text: str) -> str:
    """Return the text with nothing invisible around it, and one spelling for each accent and line end."""
    if not text.isascii():
        text = normalize("NFC", encodable(text).strip("\ufeff\u200b").replace("\u00a0", " "))
    return text.strip("\0").strip().replace("\r\n", "\n")


@lru_cache(2**14)
def name_key(name: str) -> str:
    """Return what is the same in `Body Mass`, `body_mass` and R's `body.mass`."""
    return _WORD_BREAK.sub("_", tidy(name).casefold())
