"""Every operator is captured on a side stream and replayed, with both of PyTorch's allocators."""

from pathlib import Path

import pytest
import torch

from support import assert_close, run_python
from support.cases import every_operator
from support.plain_cases import every_capturable_operator

pytestmark = pytest.mark.cuda


def replay(work, make_inputs, check):
    inputs, graph = make_inputs(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        results = work(inputs)
    for _ in range(3):
        for target, source in zip(inputs, make_inputs(), strict=True):
            target.copy_(source)
        graph.replay()
        for pair in zip(results, work(inputs), strict=True):
            check(*pair)


def assert_equal(actual, expected):
    assert torch.equal(actual, expected)


@every_operator
def test_forward(case):
    replay(lambda inputs: [case(*inputs)], lambda: case.inputs("cuda"), assert_equal)


@every_capturable_operator
def test_plain_operators(case):
    replay(case.function, lambda: case.inputs("cuda"), assert_equal)


@every_operator
def test_backward(case):
    grad = torch.randn_like(case(*case.inputs("cuda")))
    case.gradients(case.inputs("cuda"), grad)  # autograd starts its thread
    replay(lambda inputs: case.gradients(inputs, grad), lambda: case.inputs("cuda"), assert_close)


def test_with_the_stream_ordered_allocator():
    """The allocator is chosen once, so this file runs again in a process of its own."""
    result = run_python(
        "import pytest, sys, torch\n"
        "assert torch.cuda.get_allocator_backend() == 'cudaMallocAsync'\n"
        f"sys.exit(pytest.main(['-q', {str(Path(__file__))!r}, '-k', 'not allocator']))",
        PYTORCH_ALLOC_CONF="backend:cudaMallocAsync",
        PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync",
        PERCEPT_REQUIRE_GPU="1",
    )
    assert result.returncode == 0, result.stdout + result.stderr
