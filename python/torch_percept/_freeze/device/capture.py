"""Captures the launches as a CUDA graph, and replays it."""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from torch_percept._freeze.device import streams
from torch_percept._freeze.graph import Graph
from torch_percept._freeze.node import is_constant
from torch_percept._freeze.objects import without_collector
from torch_percept._torch_internals import tree_leaves


class _Gpu:
    """One replay runs at a time, since graphs share their memory and cuBLAS's workspaces."""

    def __init__(self, device: torch.device) -> None:
        self.lock = threading.RLock()
        self.streams = [torch.cuda.Stream(device, priority=-1) for _ in range(streams.STREAMS)]
        self.done = torch.cuda.Event()
        self._device = device
        with torch.cuda.device(device):
            has_pools = torch.cuda.get_allocator_backend() == "native"
            self._workspaces = torch.cuda.MemPool() if has_pools else None

    def take_workspaces(self) -> None:
        """Makes cuBLAS take the workspace of each stream from a pool that is never given back.

        A graph holds their addresses. PyTorch frees them whenever torch.compile records a graph of
        its own, and in later versions whenever a graph of these streams is destroyed.
        """
        if self._workspaces is None:
            return
        x, bias, out = (torch.zeros(sizes, device=self._device) for sizes in ((8, 8), (8,), (8, 8)))
        torch.cuda.synchronize(self._device)
        with torch.cuda.use_mem_pool(self._workspaces, self._device):
            for stream in self.streams:
                with torch.cuda.stream(stream):
                    torch.mm(x, x, out=out)
                    torch.addmm(bias, x, x, out=out)  # cuBLASLt has a workspace of its own
        torch.cuda.synchronize(self._device)


_gpu = functools.cache(_Gpu)
# cuDNN keeps its choices for each thread, and the caller's may hold guesses.
_CAPTURER = ThreadPoolExecutor(1, "torch_percept.freeze")


def capture(graph: Graph, inputs: Sequence[Tensor], others: Sequence["Replay"]) -> "Replay | None":
    """None where the launches must be made one by one. It shares its memory with `others`."""
    variables = [x for x in graph.fx.nodes if x.op != "output" and not is_constant(x)]
    values = [x.meta["val"] for node in variables for x in (node, *node.all_input_nodes)]
    devices = {x.device for x in tree_leaves(values) if isinstance(x, Tensor) and x.dim()}
    devices |= {
        x.device for x in tree_leaves([x.meta["val"] for x in variables]) if isinstance(x, Tensor)
    }
    if not any(device.type == "cuda" for device in devices):
        return None
    if len(devices) > 1:
        graph.report.add("not captured, because it computes on several devices")
        return None
    (device,) = devices
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError("call a frozen model once with this signature before you capture it")
    pool = next((each.pool for each in others if each.device == device), None)
    torch.cuda.synchronize(device)
    return _CAPTURER.submit(_captured, graph, inputs, device, pool).result()


def _captured(
    graph: Graph, inputs: Sequence[Tensor], device: torch.device, pool: Any
) -> "Replay | None":
    launches, gpu = streams.schedule(graph), _gpu(device)
    # The collector might destroy another graph, which frees a workspace, or fails the capture.
    with gpu.lock, torch.cuda.stream(gpu.streams[0]), torch.no_grad(), without_collector():
        gpu.take_workspaces()
        with timing_convolutions():
            streams.run(graph, launches, inputs, gpu.streams)
        if _makes_host_wait(graph, launches, inputs, gpu):
            graph.report.add("not captured, because an operator makes the host wait for the GPU")
            return None
        graph.report.add(f"{len(launches)} launches captured as a CUDA graph")
        return Replay(graph, launches, device, pool)


@contextmanager
def timing_convolutions() -> Iterator[None]:
    """cuDNN's first guess is up to twice as slow as its best kernel."""
    cudnn, before = torch.backends.cudnn, torch.backends.cudnn.benchmark
    must_repeat = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
    cudnn.benchmark = before or not must_repeat
    try:
        yield
    finally:
        cudnn.benchmark = before


def _makes_host_wait(
    graph: Graph, launches: list[streams.Launch], inputs: Sequence[Tensor], gpu: _Gpu
) -> bool:
    """That would fail a capture, which PyTorch does not recover from."""
    torch.cuda.synchronize()
    waits, thread, mode = [], threading.current_thread(), torch.cuda.get_sync_debug_mode()

    def note(message: Any, *_: Any, **__: Any) -> None:
        if "synchronizing CUDA operation" in str(message) and threading.current_thread() is thread:
            waits.append(message)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = note
        torch.cuda.set_sync_debug_mode("warn")
        waits.clear()
        try:
            work = functools.partial(streams.run, graph, launches, inputs, gpu.streams)
            _WithWarnings.apply(work)  # type: ignore[no-untyped-call]
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            torch.cuda.synchronize()
    return bool(waits)


class _WithWarnings(torch.autograd.Function):
    """Within `apply`, an operator's warnings reach Python. Otherwise `torch.ops` prints them."""

    @staticmethod
    def forward(ctx: Any, work: Callable[[], object]) -> None:
        work()


class Replay:
    def __init__(
        self, graph: Graph, launches: list[streams.Launch], device: torch.device, pool: Any
    ) -> None:
        self.device, self._gpu = device, _gpu(device)
        self._graph = torch.cuda.CUDAGraph()
        likes = [x.meta["val"] for x in graph.inputs]
        with torch.cuda.graph(self._graph, pool, self._gpu.streams[0], "thread_local"):
            inputs = [
                torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
                for x in likes
            ]
            outputs = streams.run(graph, launches, inputs, self._gpu.streams)
        self.pool = self._graph.pool()
        self._inputs = list(map(_borrowed, inputs))
        self._outputs = [
            x if is_constant(node) else _borrowed(x)
            for x, node in zip(outputs, graph.results, strict=True)
        ]
        # A replay in flight still reads the constants.
        constants = [x.meta["tensor"] for x in graph.fx.nodes if x.op == "get_attr"]
        weakref.finalize(
            self, lambda done, _: done.synchronize(), self._gpu.done, constants
        ).atexit = False

    @contextmanager
    def run(self, inputs: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """The results last for what is queued on the current stream within the `with`."""
        stream = torch.cuda.current_stream(self.device)
        with self._gpu.lock:
            stream.wait_event(self._gpu.done)
            try:
                for place, x in zip(self._inputs, inputs, strict=True):
                    place.copy_(x)
                self._graph.replay()
                yield self._outputs
            finally:
                self._gpu.done.record(stream)


def _borrowed(x: Tensor) -> Tensor:
    """A view that does not own its memory, which the pool can therefore lend to other graphs."""
    if not x.is_cuda or not x.numel():
        return x
    storage = x.untyped_storage()
    interface = {
        "shape": (storage.nbytes(),),
        "typestr": "|u1",
        "data": (storage.data_ptr(), False),
        "version": 2,
    }
    memory = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=x.device)
    return x.new_empty(0).set_(memory.untyped_storage(), x.storage_offset(), x.shape, x.stride())
