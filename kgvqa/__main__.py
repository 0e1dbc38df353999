"""The `kgvqa` process."""

import atexit
import io
import os
import sys
from contextlib import suppress

from kgvqa.cli.main import main


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe may not take a user's text
    statuses: list[int] = []

    # Registered first, so it runs last. Python would spend two more seconds taking torch apart.
    @atexit.register
    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            if statuses:
                os._exit(statuses[0])

    try:
        main(prog_name="kgvqa")
    except SystemExit as stop:
        statuses += [stop.code] if isinstance(stop.code, int) else []
        raise


if __name__ == "__main__":
    run()
