"""A command's result as text for people."""

import textwrap
from collections.abc import Mapping
from typing import Any

# A result under this key is printed as a column beside the figures that it repeats.
_BESIDE = "classical"
_WIDTH = 110


def as_text(result: Mapping[str, Any], indent: str = "") -> str:
    beside = result.get(_BESIDE, {})
    own = {key: value for key, value in result.items() if key != _BESIDE and key not in beside}
    width = max((len(plain(key)) for key in result), default=0) + 2
    lines = []
    for key, value in own.items():
        if isinstance(value, Mapping) and value:
            lines += [indent + plain(key), as_text(value, indent + "  ")]
        else:
            label = f"{indent}{plain(key):{width}}"
            wrapper = textwrap.TextWrapper(
                _WIDTH, label, " " * len(label), break_long_words=False, break_on_hyphens=False
            )
            lines += wrapper.wrap(plain(value))
    if beside:
        rows = [("", "policy", _BESIDE), *((key, _figure(result, key), plain(beside[key])) for key in beside)]
        column = max(len(row[1]) for row in rows) + 2
        lines += ["", *(f"{key:{width}}{first:{column}}{second}" for key, first, second in rows)]
    return "\n".join(lines)


def _figure(result: Mapping[str, Any], key: str) -> str:
    """The first figure is the headline, so it says how much of it is the fallback's work."""
    share = result.get("fallback_share")
    if share and key == next(iter(result[_BESIDE])):
        return f"{plain(result[key])} (fallback in control for {100 * share:.3g}%)"
    return plain(result[key])


def plain(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, Mapping):
        value = [f"{key}: {plain(part)}" for key, part in value.items()]
    if isinstance(value, list | tuple):
        nested = any(isinstance(part, list | tuple) for part in value)
        return ("; " if nested else ", ").join(plain(part) for part in value if part != "") or "-"
    # Names from other people's files must not reach the terminal as control codes.
    text = "-" if value is None or value == "" else str(value)
    return text if text.isprintable() else repr(text)
