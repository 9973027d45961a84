import socket
import time
from contextlib import ExitStack

import msgspec
import numpy as np
import pytest
import viser
import zstandard
from websockets.sync.client import connect


class Client:
    """Speaks viser's protocol, at far less cost than a browser."""

    def __init__(self, url, **options):
        own = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
        protocols = [f"viser-v{viser.__version__}"]
        self.link = connect(url.replace("http", "ws"), sock=own, subprotocols=protocols, max_size=None, **options)

    def messages(self):
        deadline = time.monotonic() + 120
        while True:
            assert time.monotonic() < deadline
            data = self.link.recv(90)
            size, packed = (int.from_bytes(data[start : start + 8], "little") for start in (0, 8))
            batch = msgspec.msgpack.decode(zstandard.decompress(data[16 : 16 + packed], size))
            self.arrays, end = [], 16 + packed
            for length in batch["binaryBufferLengths"]:
                end += -end % 8 + length
                self.arrays.append(data[end - length : end])
            yield from batch["messages"]

    def plans(self):
        """The points of each reference that is drawn."""
        for each in self.messages():
            if each.get("name") == "/world/plan" and "points" in each.get("updates", {}):
                yield np.frombuffer(self.arrays[each["updates"]["points"]["__binary_index"]], "f4").reshape(-1, 3)

    def until_shown(self, words):
        """The panel's HTML, once it holds these words."""
        panels = ((each.get("updates") or each.get("props") or {}).get("content", "") for each in self.messages())
        return next(panel for panel in panels if words in panel)


@pytest.fixture
def client():
    with ExitStack() as links:

        def open_client(url, **options):
            links.callback((opened := Client(url, close_timeout=0, **options)).link.close)
            return opened

        yield open_client
