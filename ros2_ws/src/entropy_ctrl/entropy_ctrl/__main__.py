"""The entry point of the `entropy-ctrl` command."""

import os
import signal
import sys
from functools import partial


def main() -> int:
    # Python drops or mangles a KeyboardInterrupt that is raised inside an import. Until the imports are done there
    # is nothing to clean up, so Ctrl-C exits at once.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from entropy_ctrl import cli

    return cli.main(after_imports=partial(signal.signal, signal.SIGINT, handler))


if __name__ == "__main__":
    sys.exit(main())
