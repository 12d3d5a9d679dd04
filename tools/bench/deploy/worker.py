"""Runs one shipped model in a process of its own, which imports only what that route needs.

Usage: worker.py RUNNER DEVICE FOLDER FILE...
It reads inputs.npz there, writes results.npz, and prints its seconds and peak resident bytes.
"""

import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[list[Any]], list[Any]]  # from arrays on the host to arrays on the host

_SECONDS = 8  # runs go on for so long, after a first that is not counted


def _on_tensors(model: Any, device: str) -> Run:
    import torch

    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    return lambda inputs: [
        y.cpu().numpy() for y in model(*(torch.from_numpy(x).to(device) for x in inputs))
    ]


def eager(files: list[str], device: str) -> Run:
    return _on_tensors(pickle.loads(Path(files[0]).read_bytes()).to(device), device)


def aot_inductor(files: list[str], device: str) -> Run:
    import torch._inductor.codecache

    import torch_percept  # noqa: F401

    return _on_tensors(torch._inductor.aoti_load_package(files[0]), device)


def onnx(files: list[str], device: str) -> Run:
    import onnxruntime

    import percept_runtimes

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(percept_runtimes.onnxruntime_library())
    if len(files) > 1:  # or each session's threads would hold up the next one's
        options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = [onnxruntime.InferenceSession(file, options) for file in files]

    def run(values: list[Any]) -> list[Any]:
        for session in sessions:
            names = [each.name for each in session.get_inputs()]
            values = session.run(None, dict(zip(names, values, strict=True)))
        return values

    return run


def relax(files: list[str], device: str) -> Run:
    sys.modules["torch"] = None  # type: ignore[assignment]  # TVM imports it if it can
    import tvm
    import tvm_ffi
    from tvm.runtime.vm import VirtualMachine  # tvm.relax needs the compiler

    import percept_runtimes

    tvm_ffi.load_module(percept_runtimes.tvm_library())
    place = tvm.device(device)
    main = VirtualMachine(tvm.runtime.load_module(files[0]), place)["main"]
    return lambda inputs: [y.numpy() for y in main(*(tvm.runtime.tensor(x, place) for x in inputs))]


def main(runner: str, device: str, folder: str, *files: str) -> None:
    run, inputs = globals()[runner](files, device), list(np.load(f"{folder}/inputs.npz").values())
    np.savez(f"{folder}/results.npz", *run(inputs))
    seconds: list[float] = []
    while sum(seconds) < _SECONDS:
        start = time.perf_counter()
        run(inputs)
        seconds.append(time.perf_counter() - start)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))
    print(statistics.median(seconds), 1024 * int(peak))


if __name__ == "__main__":
    main(*sys.argv[1:])
