"""Formatting a command's result as text."""

import textwrap
from collections.abc import Mapping
from typing import cast

# The metrics under this key are printed as a second column, beside the policy's.
_BESIDE = "classical"
_WIDTH = 110


def as_text(result: Mapping[str, object], indent: str = "") -> str:
    """Format a result as aligned lines of key and value, with nested results indented."""
    beside = cast(Mapping[str, object], result.get(_BESIDE, {}))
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
        rows = [("", "policy", _BESIDE), *((key, plain(result[key]), plain(beside[key])) for key in beside)]
        if share := cast(float, result.get("fallback_share")):  # the first metric is not all the policy's work
            key, own_value, other = rows[1]
            rows[1] = (key, f"{own_value} (fallback in control for {100 * share:.3g}%)", other)
        column = max(len(row[1]) for row in rows) + 2
        lines += ["", *(f"{key:{width}}{first:{column}}{second}" for key, first, second in rows)]
    return "\n".join(lines)


def plain(value: object) -> str:
    """Format one value on one line."""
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
