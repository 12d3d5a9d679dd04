"""Checks a case's values, then times it beside its peers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from bench.case import COPY, OURS, ZEROS, Case, Contender, Job, Row
from bench.timing import (
    Ceilings,
    Work,
    cpu_seconds,
    median_seconds,
    peak_bytes,
    synchronised_seconds,
)
from torch_percept._freeze.objects import tensors_in

_TOLERANCE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}
# Peers may use TF32 or sum in half precision. Beyond this they compute something else.
_PEER_TOLERANCE = 5e-2

Results = Callable[[], Sequence[Tensor]]


def _prepare(
    case: Case, contender: Contender, inputs: list[Tensor], grad: Tensor | None
) -> Results:
    """The work to time: the forward pass, or the features' gradients if `grad` is given."""
    if grad is None:
        forward = contender(*inputs)
        return lambda: [forward()]
    count = case.features + case.positions
    features = [x.detach().requires_grad_() for x in inputs[:count]]
    out = contender(*features, *inputs[count:])()
    incoming = grad.to(out.dtype).view(out.shape)
    return lambda: torch.autograd.grad(out, features, incoming, retain_graph=True)


def _error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    pairs = zip(actual, expected, strict=True)
    errors = [
        (a.reshape(e.shape).double() - e).norm() / e.double().norm().clamp(min=1e-30)
        for a, e in pairs
    ]
    return float(torch.stack(errors).max())


@contextmanager
def _noting_failure(name: str, absent: dict[str, str]) -> Iterator[None]:
    """A missing or failing contender must not end the run."""
    try:
        yield
    except NotImplementedError:
        pass
    except Exception as error:
        absent[name] = f"{type(error).__name__}: {error}".splitlines()[0]


def _measure(case: Case, inputs: list[Tensor], grad: Tensor | None, ceilings: Ceilings) -> Row:
    torch.compiler.reset()  # or the rows together would reach the limit on recompilation
    dtype = inputs[0].dtype
    exact = [x.double() if x.is_floating_point() else x for x in inputs]
    expected = _prepare(case, lambda *x: lambda: case.reference(*x), exact, grad)()

    works = {OURS: _prepare(case, case.ours, inputs, grad)}
    results = works[OURS]()
    errors = {OURS: _error(results, expected)}
    if not errors[OURS] <= _TOLERANCE[dtype]:
        raise SystemExit(f"{case.name} is wrong in {dtype}: relative error {errors[OURS]:.1e}")
    absent: dict[str, str] = {}
    for name, peer in case.peers.items():
        with _noting_failure(name, absent):
            work = _prepare(case, peer, inputs, grad)
            errors[name] = _error(work(), expected)
            if errors[name] <= _PEER_TOLERANCE:
                works[name] = work
            else:
                absent[name] = f"relative error {errors[name]:.1e}"

    moved = sum(x.nbytes for x in [*inputs, *results, *([] if grad is None else [grad])])
    unread = 1 - case.reads[grad is not None]
    moved -= round(unread * sum(x.nbytes for x in inputs[: case.features]))
    if case.beside == COPY:
        source, target = (torch.rand(moved // 8, device=case.device) for _ in range(2))
        works[COPY] = lambda: [target.copy_(source)]
    if case.beside == ZEROS:
        works[ZEROS] = lambda: [torch.zeros_like(results[0])]
    seconds = median_seconds(works, case.device, case.by_wall_clock)
    dtype_name = str(dtype).removeprefix("torch.")
    flops = case.flops if grad is None else 2 * case.flops
    arithmetic_seconds = flops / ceilings.rate(dtype_name, case.tensor_cores)
    return Row(
        case=case.name,
        device=case.device,
        dtype=dtype_name,
        direction="forward" if grad is None else "backward",
        shape=list(inputs[0].shape),
        floor_seconds=max(moved / ceilings.bytes_per_second, arithmetic_seconds),
        arithmetic_share=arithmetic_seconds / seconds[OURS],
        seconds=seconds,
        errors=errors,
        peak_bytes={n: peak_bytes(w, "cuda") for n, w in works.items() if case.device == "cuda"},
        absent=absent,
    )


def _floats(results: object) -> list[Tensor]:
    """Copies, since a compiled model's next call overwrites its results."""
    tensors = (x.detach() for x in tensors_in(results) if x.is_floating_point())
    return [x.to("cpu", torch.float32, copy=True) for x in tensors]


def _first_call(row: Row, name: str, work: Work) -> list[Tensor]:
    """It is the one that compiles, and that takes the memory which a CUDA graph then keeps."""
    clock, results = synchronised_seconds if row.device == "cuda" else cpu_seconds, []

    def timed() -> None:
        row.first_seconds[name] = clock(lambda: results.append(work()))

    row.peak_bytes[name] = peak_bytes(timed, row.device)
    return _floats(results)


def _run_job(job: Job) -> Row:
    torch.compiler.reset()
    torch.manual_seed(0)
    row, results = Row(job.name, job.device, job.dtype, "forward"), {}
    with _noting_failure(OURS, row.absent):
        row.shape, works, reference = job.prepare()
        for name, work in works.items():
            with _noting_failure(name, row.absent):
                results[name] = _first_call(row, name, work)
        if reference:
            with _noting_failure("the reference", row.absent):
                expected = _floats(reference())
                row.errors = {name: _error(each, expected) for name, each in results.items()}
        timed = {name: works[name] for name in results}
        row.seconds = median_seconds(timed, job.device, job.by_wall_clock, least_rounds=3)
    return row


def run(case: Case | Job, ceilings: Ceilings) -> Iterator[Row]:
    if isinstance(case, Job):
        yield _run_job(case)
        return
    usual = (torch.float32, torch.float16) if case.device == "cuda" else (torch.float32,)
    for dtype in case.dtypes or usual:
        torch.manual_seed(0)
        with torch.device(case.device):
            inputs = [x.to(dtype) if i < case.features else x for i, x in enumerate(case.inputs())]
        yield _measure(case, inputs, None, ceilings)
        if case.backward:
            yield _measure(case, inputs, torch.randn_like(case.ours(*inputs)()), ceilings)
