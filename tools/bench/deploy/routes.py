"""Turns a model into the files that each route ships."""

import importlib.metadata
import pickle
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch

import percept_runtimes
import torch_percept as tp
from bench.deploy.models import Chain, Model, Suppression, Voxels


@dataclass
class Shipment:
    runner: str  # a function of worker.py
    files: list[Path]  # the model's
    libraries: list[Path]  # the runtime's and ours


def _libraries(package: str, *patterns: str) -> list[Path]:
    files = importlib.metadata.files(package) or []
    return [Path(str(file.locate())) for file in files if any(map(file.match, patterns))]


def _libtorch(device: str) -> list[Path]:
    names = ["libtorch_cpu.so", "libc10.so", *(["libtorch_cuda.so"] if device == "cuda" else [])]
    kernels = ["libpercept_kernels.so", *(["libpercept_cuda.so"] if device == "cuda" else [])]
    ours = f"torch-{tp.info().built_with_torch}/libpercept.so", *kernels
    return _libraries("torch", *names) + _libraries("torch-percept", *ours)


def eager(model: Model, folder: Path, device: str) -> Shipment:
    program = folder / "model.pickle"
    program.write_bytes(pickle.dumps(Chain(model.stages)))
    return Shipment("eager", [program], _libtorch(device))


def aot_inductor(model: Model, folder: Path, device: str) -> Shipment:
    inputs = tuple(x.to(device) for x in model.inputs)
    program = torch.export.export(Chain(model.stages).to(device), inputs)
    torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))
    return Shipment("aot_inductor", [folder / "model.pt2"], _libtorch(device))


def _onnx(model: Model, folder: Path, keeps: list[bool]) -> Shipment:
    files: list[Path] = []
    values = model.inputs
    for stage, keeps_kernels in zip(model.stages, keeps, strict=True):
        files.append(folder / f"{len(files)}.onnx")
        with tp.onnx.kernels() if keeps_kernels else nullcontext():
            torch.onnx.export(stage.eval(), values, files[-1], external_data=False, verbose=False)
        values = stage(*values) if stage is not model.stages[-1] else ()
    ours = [Path(percept_runtimes.onnxruntime_library())] if any(keeps) else []
    return Shipment("onnx", files, _libraries("onnxruntime", "libonnxruntime.so*") + ours)


def standard_onnx(model: Model, folder: Path, device: str) -> Shipment:
    """The stages that have no standard form are models of their own."""
    return _onnx(model, folder, [isinstance(x, (Voxels, Suppression)) for x in model.stages])


def onnx_with_kernels(model: Model, folder: Path, device: str) -> Shipment:
    return _onnx(Model(model.inputs, [Chain(model.stages)]), folder, [True])


def relax(model: Model, folder: Path, device: str) -> Shipment:
    import tvm

    module = tp.tvm.from_exported_program(torch.export.export(Chain(model.stages), model.inputs))
    host = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    target = tvm.target.Target.from_device(tvm.cuda()) if device == "cuda" else host
    tvm.compile(module, target).export_library(str(folder / "model.so"))
    runtime = _libraries("apache-tvm", "libtvm_runtime.so", f"libtvm_runtime_{device}.so")
    runtime += _libraries("apache-tvm-ffi", "libtvm_ffi.so")
    return Shipment(
        "relax", [folder / "model.so"], [*runtime, Path(percept_runtimes.tvm_library())]
    )


Route = Callable[[Model, Path, str], Shipment]

# The first is what the others must agree with.
ROUTES: dict[str, Route] = {
    "eager": eager,
    "aoti": aot_inductor,
    "onnx": standard_onnx,
    "onnx-kernels": onnx_with_kernels,
    "tvm": relax,
}
