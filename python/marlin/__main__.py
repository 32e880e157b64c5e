"""The `marlinc` command."""

import sys
from contextlib import ExitStack

from marlin import _native
from marlin._cluster import connected


def main() -> int:
    try:
        with ExitStack() as cleanup:

            def connect(address: str, scratch: str | None, threads: int | None, memory: int | None) -> object:
                return cleanup.enter_context(connected(address, scratch, threads, memory))

            return _native.main(["marlinc", *sys.argv[1:]], connect)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
