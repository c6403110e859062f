"""The `veilset` command."""

import signal
import sys

from veilset import _native


def main() -> int:
    """Run the command line, and return its exit status."""
    # The command has its own handler, which Python's would follow with a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["veilset", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
