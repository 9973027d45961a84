"""A tab of Chromium and one of Firefox, with the same few methods.

Playwright drives only its own build of Firefox, so Debian's is driven by WebDriver BiDi, which it has built in.
"""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

PATIENCE = 300  # s
# Scripts in a test may use these.
_HELPERS = """
const $ = selector => document.querySelector(selector), $$ = selector => [...document.querySelectorAll(selector)];
const box = selector => $(selector).getBoundingClientRect().toJSON();
const until = async holds => {
  for (const end = Date.now() + 120000; !holds(); await new Promise(resume => setTimeout(resume, 50))) {
    if (Date.now() > end) throw Error(`never true: ${holds}`);
  }
};
"""


class Tab:
    """`troubles` lists the page's errors, and whatever it asked for besides itself."""

    def js(self, expression):
        return json.loads(
            self.evaluate(f"(async () => {{ {_HELPERS} return JSON.stringify(await ({expression}) ?? null); }})()")
        )

    def open(self, path, width=1280):
        self.resize(width)
        self.goto(path.as_uri())
        self.wait()

    def wait(self):
        self.js("until(() => document.body?.dataset.ready)")

    def note_request(self, url):
        if not re.match(r"data:|about:|file:.*\.html(#|$)", url):
            self.troubles.append(url)


class Chromium(Tab):
    def __init__(self, page):
        self.page, self.troubles = page, []
        self.goto, self.back, self.evaluate = page.goto, page.go_back, page.evaluate
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: self.troubles.append(error))
        page.on("console", lambda message: message.type == "error" and self.troubles.append(message.text))
        page.on("request", lambda request: self.note_request(request.url))

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 720})

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def swipe_up(self, x, y):
        session = self.page.context.new_cdp_session(self.page)
        session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
        for kind, heights in [
            ("touchStart", [y]),
            *(("touchMove", [y - up]) for up in (30, 90, 150)),
            ("touchEnd", []),
        ]:
            points = [{"x": x + (y - height) / 3, "y": height} for height in heights]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.detach()


class Firefox(Tab):
    def __init__(self, socket):
        self._socket, self._ids, self.troubles = socket, count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE)))["type"] == "event":
            event = message["params"]
            if event.get("level") == "error":
                self.troubles.append(event["text"])
            elif "request" in event and event["context"] == self._context:
                self.note_request(event["request"]["url"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def back(self):
        self._call("browsingContext.traverseHistory", context=self._context, delta=-1)

    def evaluate(self, expression):
        result = self._call(
            "script.evaluate", expression=expression, target={"context": self._context}, awaitPromise=True
        )
        assert result["type"] == "success", result
        return result["result"]["value"]

    def resize(self, width):
        self._call("browsingContext.setViewport", context=self._context, viewport={"width": width, "height": 720})

    def drag(self, start, end):
        first, last = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in (start, end))
        actions = [first, {"type": "pointerDown", "button": 0}, last, {"type": "pointerUp", "button": 0}]
        mouse = {"type": "pointer", "id": "mouse", "actions": actions}
        self._call("input.performActions", context=self._context, actions=[mouse])


@contextmanager
def chromium(program, _):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield Chromium(driver.chromium.launch(executable_path=program, args=["--disable-gpu"]).new_page())


@contextmanager
def firefox(program, profile):
    from websockets.sync.client import connect

    # It looks up no host. Back loads the page anew, as it does once a page has left the cache.
    preferences = {"network.dns.disabled": "true", "browser.sessionhistory.max_total_viewers": "0"}
    preferences |= {"dom.ipc.processPrelaunch.enabled": "false", "fission.autostart": "false"}  # fewer processes
    (profile / "user.js").write_text("".join(f'user_pref("{name}", {value});\n' for name, value in preferences.items()))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, open_timeout=PATIENCE, ping_interval=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
