"""The caller's CUDA context, and the limit on shared memory."""

import ctypes

import pytest
import torch

import torch_percept as tp
from support import assert_close, run_python
from support.cases import TYPICAL

pytestmark = pytest.mark.cuda


def current_context():
    handle = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(handle)) == 0
    return handle.value


def test_a_green_context_stays_current():
    case = TYPICAL[0]
    inputs = case.inputs("cuda")
    case(*inputs)
    torch.cuda.synchronize()
    primary = current_context()
    green = torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)
    green.set_context()
    try:
        before = current_context()
        out = case(*inputs)
        assert current_context() == before != primary
        torch.cuda.synchronize()
    finally:
        green.pop_context()
    assert_close(out, case.reference(*inputs))


@pytest.mark.parametrize("limit", ["48", "99k"])
def test_a_bad_limit_on_shared_memory_is_named(limit):
    code = f"import torch, {tp.__name__} as tp; tp.oriented_nms(torch.ones(8, 1, 1).cuda())"
    message = run_python(code, PERCEPT_CUDA_SHARED_KB=limit).stderr
    assert f"PERCEPT_CUDA_SHARED_KB must be a whole number from 64 on, got '{limit}'" in message
