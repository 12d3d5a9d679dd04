"""The property tests on CUDA, with every allocation poisoned and guarded.

An allocator is plugged in before CUDA starts, so they run in a process of their own.
"""

import os
from pathlib import Path

import pytest

from support import run_python

GUARDS = os.environ.get("PERCEPT_TEST_GUARDS")


@pytest.mark.cuda
@pytest.mark.skipif(not GUARDS, reason="needs the libraries that `make test` builds")
def test_properties_under_a_pluggable_allocator():
    library = str(Path(GUARDS).resolve().with_name("libcuda_guard_allocator.so"))
    properties = str(Path(__file__).with_name("test_properties.py"))
    result = run_python(
        f"""
import ctypes, pytest, torch
from torch.cuda import memory
allocator = memory.CUDAPluggableAllocator({library!r}, "allocate_guarded", "release_guarded")
memory.change_current_allocator(allocator)
assert torch.empty(3, device="cuda").isnan().all()
assert pytest.main(["-q", {properties!r}, "-m", "cuda"]) == 0
assert ctypes.CDLL({library!r}).count_overruns() == 0
""",
        PERCEPT_REQUIRE_GPU="1",
        PERCEPT_TEST_DRAWS="12",
    )
    assert result.returncode == 0, result.stdout + result.stderr
