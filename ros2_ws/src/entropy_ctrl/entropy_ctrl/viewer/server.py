"""viser's web server, confined to this machine. Every reliance on viser's internals is here."""

import os
import re
import subprocess
import time
from functools import partial
from unittest.mock import patch

import rich
import viser
import websockets.asyncio.server
from websockets.http11 import Request, Response

from entropy_ctrl.processes import module_command

HOST = "127.0.0.1"
# A browser lets a page of any site open a WebSocket to this machine, and viser would serve it. Any port is allowed,
# for SSH forwarding. Programs other than browsers name no origin.
_ORIGINS = [re.compile(r"http://(127\.0\.0\.1|localhost)(:\d+)?"), None]
# The page is one file that unpacks itself. With this, the browser lets it load from and send to this server alone.
_CONTENT_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"


class Server(viser.ViserServer):
    """Listens on `port`, or on the next one that is free. Port 0 takes any."""

    def __init__(self, port: int, title: str) -> None:
        serve = partial(websockets.asyncio.server.serve, origins=_ORIGINS, process_response=_add_content_policy)
        rich.reconfigure(quiet=True)  # viser prints banners with it
        with patch("websockets.asyncio.server.serve", serve):  # viser passes no options on
            super().__init__(HOST, port, label=title, verbose=False)
        self.gui.configure_theme(show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()
        self.url = f"http://{HOST}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Do nothing. viser would open a public tunnel for any client that asks, even with its button hidden."""

    def close(self) -> None:
        """Send the last frame, and stop."""
        self.flush()
        time.sleep(0.1 * bool(self.get_clients()))
        self.stop()

    def open_browser(self) -> None:
        """Open the page, if there is a desktop or BROWSER is set. The browser outlives this process."""
        if any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
            null, line = subprocess.DEVNULL, [*module_command("webbrowser"), "-t", self.url]
            self._opener = subprocess.Popen(line, stdin=null, stdout=null, stderr=null, start_new_session=True)


def _add_content_policy(_: object, __: Request, response: Response) -> None:
    response.headers["Content-Security-Policy"] = _CONTENT_POLICY
