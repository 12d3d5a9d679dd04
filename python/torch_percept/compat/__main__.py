"""Runs a project's script or module as Python would, after `compat.install()`."""

import argparse
import multiprocessing
import os
import runpy
import sys
from functools import partial

from torch_percept.compat import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m torch_percept.compat",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Runs a program with stand-ins for the compiled extensions that it imports.",
    )
    parser.add_argument("--report", action="store_true", help="say which extensions are served")
    parser.add_argument("-m", dest="module", action="store_true", help="run a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script, or a module after -m")
    program = options.command[0]
    if not options.module:
        if not os.path.isfile(program):
            parser.error(f"there is no script {program}")
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.path.dirname(os.path.realpath(program))

    install(report=partial(print, file=sys.stderr) if options.report else None)
    # Or the fork server, which has no stand-ins, might import the program.
    multiprocessing.set_forkserver_preload([])
    sys.argv[:] = options.command
    if options.module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(program), run_name="__main__")


if __name__ == "__main__":
    main()
