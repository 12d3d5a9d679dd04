import multiprocessing.spawn
import os
import sys

import pytest
import torch

import torch_percept as tp
from torch_percept.compat._extensions import SERVED

pytest.register_assert_rewrite("support")

from support import IS_LONG  # noqa: E402 (after the line above)

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
SUPPORTED = tp.supported_cpu_capabilities()
# ctest runs the kernels of the tiers between.
TIERS = SUPPORTED if IS_LONG else dict.fromkeys([SUPPORTED[0], SUPPORTED[-1]])


def pytest_runtest_setup(item):
    is_for_cuda = item.get_closest_marker("cuda")
    if item.get_closest_marker("long") and not (IS_LONG or is_for_cuda):
        pytest.skip("`make test-long` runs it")
    if is_for_cuda and not tp.cuda_available():
        give_up = pytest.fail if os.environ.get("PERCEPT_REQUIRE_GPU") else pytest.skip
        give_up(f"CUDA is off: {tp.info().cuda_off_reason}")


@pytest.fixture(autouse=True, scope="session")
def _autograd_started():
    """Tracing makes up a GPU. An engine that starts after that could not run in a forked worker."""
    torch.ones(1, requires_grad=True).backward()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    """For what does not depend on the CPU tier."""
    return request.param


@pytest.fixture(params=[*TIERS, CUDA])
def backend(request):
    """The device of each set of kernels, with those kernels chosen."""
    if request.param == "cuda":
        yield "cuda"
    else:
        with tp.use_cpu_capability(request.param):
            yield "cpu"


@pytest.fixture
def own_imports(monkeypatch):
    """Hides the projects that we serve, and undoes `install` and their imports afterwards."""
    projects = {name.partition(".")[0] for name in SERVED}

    def take_out():
        names = [name for name in sys.modules if name.partition(".")[0] in projects]
        return {name: sys.modules.pop(name) for name in names}

    spawn = multiprocessing.spawn
    monkeypatch.setattr(spawn, "get_preparation_data", spawn.get_preparation_data)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    hidden = take_out()
    yield
    take_out()
    sys.modules.update(hidden)
