"""Ctrl-C during one long operator, which Python would not notice until the operator returned."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

_unfinished: set[threading.Thread] = set()


def interruptibly(work: Callable[[], Result]) -> Result:
    """Runs `work` on another thread, so that this one can take a KeyboardInterrupt."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=run, daemon=True)
    _unfinished.add(worker)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)  # the signal may land on another thread, and not end this wait
    _unfinished.remove(worker)
    return outcome.result()


def exit_if_work_remains(status: int) -> None:
    """An ordinary exit would unload PyTorch under the running operator."""
    if _unfinished:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
