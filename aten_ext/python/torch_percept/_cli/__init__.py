"""The `torch-percept` command."""

import signal
from collections.abc import Sequence

from .arguments import parse_arguments
from .errors import CommandError, out_of_memory_as, report
from .interrupts import exit_if_work_remains


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        arguments = parse_arguments(argv)
        with out_of_memory_as("out of memory"):
            arguments.run(arguments)
    except SystemExit as stop:  # how argparse ends --help and --version
        return int(stop.code or 0)
    except CommandError as error:
        report(error)
        return error.status
    except KeyboardInterrupt:
        report("interrupted")
        exit_if_work_remains(128 + signal.SIGINT)
        return 128 + signal.SIGINT
    return 0
