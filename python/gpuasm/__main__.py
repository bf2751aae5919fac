"""The gpuasm command."""

import signal
import sys

from gpuasm import _native


def main() -> int:
    """Run the command line and return its exit status."""
    # Python's own handler would act only once the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["gpuasm", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
