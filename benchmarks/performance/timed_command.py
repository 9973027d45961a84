"""`entropy-ctrl ARGUMENT...`, with a clock round the Python function that it calls."""

import json
import resource
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from signal import SIGINT, raise_signal

import entropy_ctrl
from benchmarks.performance import peak_mb
from entropy_ctrl import cli

figures: dict[str, object] = {}


class TimedApi:
    def __getattr__(self, name: str) -> Callable[..., object]:
        function = getattr(entropy_ctrl, name)

        def call(*arguments: object, **options: object) -> object:
            began = time.perf_counter()
            if name == "view":  # it ends as soon as its page is ready
                from entropy_ctrl.viewer.server import Server

                Server.open_browser = lambda self: raise_signal(SIGINT)  # type: ignore[method-assign]
            result = function(*arguments, **options)
            figures.update(function=time.perf_counter() - began, result=result)
            return result

        return call


if __name__ == "__main__":
    vars(cli)["entropy_ctrl"] = TimedApi()
    with redirect_stdout(sys.stderr):
        try:
            cli.main(sys.argv[1:])
        except SystemExit as leaving:  # as after --help
            if leaving.code:
                raise
        else:
            if (
                figures.get("result") is None
            ):  # a verdict other than `better` has the status of an error, but is a result
                sys.exit(1)
    largest_child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(json.dumps(figures | {"mb": max(peak_mb(), largest_child)}))
