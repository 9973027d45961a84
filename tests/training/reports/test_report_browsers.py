import json
import shutil
from dataclasses import replace

import pytest

from entropy_policies.bags.flight import Alarm, read_flight
from entropy_sim.opencat.constants import STAND
from entropy_training.reports.bag import flight_page
from entropy_training.reports.report import report

from . import browsers
from .samples import MARKUP, RELEASED, stopped_flight, write_improvement, write_run, write_sweep

pytestmark = pytest.mark.slow

BROWSERS = {"chromium": (browsers.chromium, "playwright"), "firefox-esr": (browsers.firefox, "websockets")}
RANGES = "$$('#timeline .plot').map(plot => plot.layout.xaxis.range)"
PLACE = f"[$('#event').selectedIndex, $('#now').textContent, {RANGES}]"
# The numbers that lie on two lines.
BROKEN = """$$('td, li, dd, #headline p').flatMap(part => [...part.childNodes]).flatMap(node =>
  [...(node.data ?? "").matchAll(/[-+]?\\d[\\d.,]*\\d/g)].filter(word => {
    const range = new Range();
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }).map(word => word[0]))"""


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, tmp_path_factory):
    start, library = BROWSERS[request.param]
    pytest.importorskip(library)
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    with start(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def tab(browser):
    """By the end of the test, its pages must have asked for nothing else and logged no error."""
    browser.troubles.clear()
    yield browser
    assert not browser.troubles


def written(flight, folder, title="Bag"):
    (folder / "page.html").write_bytes(flight_page(flight, title).render())
    return folder / "page.html"


def first_screen(tab):
    """The text that shows without scrolling."""
    parts = "$$('h1, h2, dd, p, li, figcaption, td')"
    return tab.js(
        f"{parts}.filter(part => part.getBoundingClientRect().bottom <= 720).map(part => part.innerText).join('|')"
    )


def assert_readable_at_390_px(tab):
    tab.resize(390)
    tab.js("until(() => innerWidth == 390 && $$('.main-svg').every(svg => svg.getBoundingClientRect().width <= 390))")
    assert tab.js("document.documentElement.scrollWidth") <= 390 and tab.js(BROKEN) == []
    assert min(tab.js("$$('.xy > .nsewdrag').map(area => area.getBBox().width)"), default=390) >= 250


def test_a_failure_bag_answers_first_and_keeps_the_readers_place(tab, tmp_path):
    tab.open(written(stopped_flight(), tmp_path))
    shown = first_screen(tab)
    assert "Stopped by the monitor at 8.00 s: error_m is 6.5, above 6" in shown and "quadrotor-bptt" in shown
    assert "6.00 s, fault: latency=0.04 begins" in shown and "error_m trips above 3, stops the robot above 6" in shown
    lanes = tab.js("[...$('.plot').querySelectorAll('.ytick')].map(tick => tick.textContent)")
    assert lanes == ["policy", "fallback", "stop", "fault", "alarm", "monitor stop"]
    assert tab.js("$('#now').textContent").startswith("8.00 s (+0.00 s): stop") and tab.js("box('#stage').bottom") < 720
    area = tab.js("box('.first figure:last-child .xy > .nsewdrag')")
    fault = tab.js("box('.plot .point')")
    assert area["bottom"] < 720 and fault["x"] + fault["width"] / 2 == pytest.approx(
        area["x"] + area["width"] / 2, abs=1
    )

    # A box from 3 to 3.6 s. There the signal is below 1, far from its peak and its limit of 6.
    vertical = "$$('.plot')[1].layout.yaxis.range"
    whole = tab.js(vertical)
    tab.drag(*((area["x"] + area["width"] * share, area["y"] + down) for share, down in ((0.25, 20), (0.3, 90))))
    tab.js("until(() => location.hash.includes('to='))")
    zoomed = tab.js(RANGES)
    assert zoomed == [pytest.approx([3, 3.6], abs=0.03)] * len(zoomed) and tab.js(vertical)[1] < 1.2 < 6.5 < whole[1]
    tab.js("($('#play').click(), until(() => $('#play').textContent == 'Play'))")
    assert tab.js(RANGES) == zoomed and float(tab.js("$('#now').textContent")[:4]) == pytest.approx(3.6, abs=0.03)
    assert tab.js("Number($('.plot').style.getPropertyValue('--cursor'))") > 0.97
    tab.js("$('#whole').click()")
    assert tab.js(vertical) == pytest.approx(whole) and tab.js(RANGES)[-1] == pytest.approx([0, 12], abs=0.011)

    tab.js("($('#event').selectedIndex = 1, $('#event').dispatchEvent(new Event('change')))")
    place = tab.js(PLACE)
    assert place[1].startswith("7.00 s (+0.00 s): fallback") and place[2][0] == pytest.approx([3, 9])
    (tmp_path / "other.html").write_text("<!doctype html><meta charset=utf-8>")
    tab.goto((tmp_path / "other.html").as_uri())
    tab.back()
    tab.wait()
    assert tab.js(PLACE) == place

    assert_readable_at_390_px(tab)
    assert "Stopped by the monitor" in first_screen(tab) and "error_m trips above" in first_screen(tab)
    if isinstance(tab, browsers.Chromium):  # only its input can be made to scroll as a finger does
        tab.swipe_up(150, tab.js("box('.first figure:last-child .plot').top") + 60)
        tab.js("until(() => scrollY > 50)")
        assert tab.js(PLACE) == place


def test_the_opencat_is_drawn_with_its_paws_on_the_floor_and_text_from_its_bag_stays_text(tab, tmp_path):
    flight = read_flight(RELEASED / "bags/opencat")
    flight.states[0] = [1, 0, 0, 0, 0, *STAND]
    names = {"about": {"robot": "opencat", "policy": MARKUP, MARKUP: MARKUP}, "actuators": (MARKUP, *"bcdefgh")}
    names |= {"signals": {MARKUP: flight.signals["tilt_rad"]}, "alarms": [Alarm(flight.time[30], MARKUP)]}
    tab.open(written(replace(flight, odometry=None, **names), tmp_path, MARKUP))

    def lowest(row):
        solids = tab.js(
            f"stage.solidsAt({row}).map(solid => [solid.link, Math.min(...solid.corners.map(corner => corner[2]))])"
        )
        return dict(solids)

    standing = lowest(0)
    assert [height for link, height in standing.items() if "paw" in link] == pytest.approx([0] * 4, abs=0.002)
    assert (
        standing["head"] > 0.04 and min(lowest(40).values()) == pytest.approx(0, abs=0.001) and lowest(40) != standing
    )
    pixels = "stage.pen.getImageData(0, 0, stage.canvas.width, stage.canvas.height).data"
    yellow = "(red, at, all) => at % 4 == 0 && red > 130 && all[at + 2] < 60"
    assert tab.js(f"{pixels}.filter({yellow}).length") > 3000
    for place in ("h1", "dd", "#headline p", "li", "td", "option", "figcaption b", ".legend button"):
        assert MARKUP in tab.js(f"$$('{place}').map(part => part.textContent).join()")
    assert tab.js("[window.ran, $$('img, a').length]") == [None, 0]


def test_an_improvement_opens_with_its_verdict_its_fault_and_its_warnings(tab, tmp_path):
    warnings = ["expect up to 120 false alarms an hour", MARKUP]
    report(write_improvement(tmp_path / "new", failures=0.25, warnings=warnings))
    tab.open(tmp_path / "new.html")
    for words in ("Do not deploy yet", *warnings, "still fails 25%", "latency = 0.0481", "by 0.9 times", "monitor off"):
        assert words in first_screen(tab)
    assert "lower is better" in first_screen(tab) and "wind=9@4 monitor on" in tab.js("$('details').textContent")
    assert_readable_at_390_px(tab)
    assert "Do not deploy yet" in first_screen(tab) and "still fails 25%" in first_screen(tab)
    report(write_improvement(tmp_path / "none", "unsurvivable"))
    tab.open(tmp_path / "none.html", 390)
    assert "Nothing to deploy: the fault is unsurvivable" in first_screen(tab) and "latency = 0.0481" in first_screen(
        tab
    )


def test_a_comparisons_names_stay_text(tab, tmp_path):
    measure = {"name": MARKUP, "old": 3, "new": 1, "difference": -2, "low": -3, "high": -1}
    fields = dict.fromkeys(["old", "new", "reason"], MARKUP) | {"verdict": "better", "episodes": 5}
    (tmp_path / "gate.json").write_text(json.dumps(fields | {"conditions": [{"name": MARKUP, "measures": [measure]}]}))
    report(tmp_path / "gate.json")
    tab.open(tmp_path / "gate.html")
    assert tab.js("[$('figcaption b').textContent, $('td').firstChild.data, $$('img, a').length]") == [
        MARKUP,
        MARKUP,
        0,
    ]
    assert tab.js("box('.bar .good').left < box('.bar line').left && box('.bar line').right < box('.bar .bad').left")


def test_a_sweep_opens_with_its_ranks_and_its_legend_hides_a_setting(tab, tmp_path):
    report(write_sweep(tmp_path / "sweep", {0.1: [None] * 3, 0.2: [12345.6, 12400], MARKUP: [12350, 12500]}))
    tab.open(tmp_path / "sweep.html")
    assert first_screen(tab).count("1=") == 2 and "no episode finished in 400 steps" in first_screen(tab)
    assert not tab.js("$$('img, .modebar-btn[data-title*=Share i], .modebar-btn[data-title*=Cloud i]').length")
    tab.js("($$('.legend button').find(entry => entry.textContent.includes('img')).click(), drawn)")
    shown = tab.js("$('.plot').data.filter(trace => trace.visible !== false).map(trace => trace.name)")
    assert set(shown) == {"ppo gamma=0.2"}
    assert_readable_at_390_px(tab)


def test_an_interrupted_run_says_so(tab, tmp_path):
    report(write_run(tmp_path / "run", [], steps=400))
    tab.open(tmp_path / "run.html", 390)
    assert "Stopped at 0 of 400 steps" in first_screen(tab) and "it logged no curves" in first_screen(tab)
