"""The view's side panel, as HTML: who is in control, and each signal against its limit."""

import math
from html import escape

from entropy_ctrl.snapshot import MONITOR_STOP, Snapshot
from entropy_policies.bags.layout import SOURCE_COLOURS, Phase, Source

RED, AMBER, GREEN = "#d62728", "#e8a317", "#2ca02c"
_COLOURS = SOURCE_COLOURS | dict.fromkeys((Phase.CRASHED, Phase.ESTOP), RED)
_COLOURS |= dict.fromkeys((Phase.STOPPING, MONITOR_STOP), SOURCE_COLOURS[Source.STOP])
_NEAR = 0.75  # the share of its limit from which a signal is amber
_MOST_ROWS, _MOST_CHARACTERS = 64, 400
_STYLE = """<style>
#robot { padding: 0 12px 8px; font-size: 13px; line-height: 1.35; font-variant-numeric: tabular-nums }
#robot p { display: flex; justify-content: space-between; gap: 8px; margin: 0 }
#robot p > :first-child { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
#robot p > :last-child { white-space: nowrap }
#robot small, #others { color: #666; font-size: 12px }
#control { padding: 6px 10px; border-radius: 4px; color: white; font-size: 18px; font-weight: 600 }
#note { min-height: 4.1em; margin: 6px 0; overflow-wrap: anywhere }
#robot .bar { height: 5px; margin: 1px 0 5px; border-radius: 3px; background: #e6e6e6; overflow: hidden }
#robot .bar div { height: 100% }
</style>"""


def colour_of(name: str) -> str:
    """The colour of a source or a phase."""
    return _COLOURS.get(name, SOURCE_COLOURS[Source.IDLE])


def panel_html(now: Snapshot) -> str:
    """Names and notes come from messages and files, so each passes through `_text`."""
    shares = now.shares()
    bars = [_bar(name, now.signals[name], *now.limits[name], share) for name, share in shares.items()]
    others = {"policy": now.policy} if now.policy else {}
    if math.isfinite(now.latency_p99_ms):
        others["latency, p99"] = f"{now.latency_p99_ms:.2f} ms"
    others |= {name: f"{value:.3g}" for name, value in now.signals.items() if name not in shares and name != "mode"}
    rows = [f"<p><span>{_text(name)}</span><span>{_text(value)}</span></p>" for name, value in others.items()]
    return f"""{_STYLE}<div id="robot">
<p id="control" style="background: {colour_of(now.in_control)}">
<span>{_text(now.in_control)}</span><span>{now.seconds:.2f} s</span></p>
<div id="note">{_text(now.note)}</div>
<div id="signals">{"".join(bars[:_MOST_ROWS])}</div>
<div id="others">{"".join(rows[:_MOST_ROWS])}</div></div>"""


def _bar(name: str, value: float, low: float, high: float, share: float) -> str:
    bounds = ", ".join(f"{word} {bound:.3g}" for word, bound in (("min", low), ("max", high)) if math.isfinite(bound))
    colour = RED if share > 1 else AMBER if share > _NEAR else GREEN
    return (
        f"<p><span>{_text(name)}</span><span>{value:.3g} <small>{bounds}</small></span></p>"
        f'<div class="bar"><div style="width: {min(share, 1):.0%}; background: {colour}"></div></div>'
    )


def _text(text: str) -> str:
    return escape(text[:_MOST_CHARACTERS])
