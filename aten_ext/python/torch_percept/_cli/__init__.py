"""The `torch-percept` command."""

import signal
import sys
from collections.abc import Sequence

from .arguments import parse_arguments
from .errors import CommandError, out_of_memory_as, printable


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        arguments = parse_arguments(argv)
        with out_of_memory_as("out of memory"):
            arguments.run(arguments)
    except SystemExit as stop:  # how argparse ends --help and --version
        return int(stop.code or 0)
    except CommandError as error:
        return _fail(str(error), error.status)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    return 0


def _fail(message: str, status: int) -> int:
    print(f"torch-percept: {printable(message)}", file=sys.stderr)
    return status
