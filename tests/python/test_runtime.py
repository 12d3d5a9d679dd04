"""Choosing the CPU tier, and loading the libraries."""

import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

import torch_percept as tp
from support import run_python

SUPPORTED = tp.supported_cpu_capabilities()
LIBRARIES = Path(tp.__file__).parent / "lib"
SAMPLE = """
import torch, torch_percept as tp
x = torch.ones(1, 2, 1, 1)
assert tp.sample_cost_volume(x, x, 0 * x, 0).item() == 2
"""


def test_use_cpu_capability_nests_and_restores():
    initial = tp.cpu_capability()
    with tp.use_cpu_capability(SUPPORTED[-1].upper()):
        with pytest.raises(KeyError), tp.use_cpu_capability("default"):
            assert tp.cpu_capability() == "default"
            raise KeyError
        assert tp.cpu_capability() == SUPPORTED[-1]
    assert tp.cpu_capability() == initial


def test_blocks_may_end_in_any_order():
    """As those of two threads do."""
    initial = tp.cpu_capability()
    first, second = tp.use_cpu_capability("default"), tp.use_cpu_capability(SUPPORTED[:2][-1])
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert tp.cpu_capability() == SUPPORTED[:2][-1]
    second.__exit__(None, None, None)
    assert tp.cpu_capability() == initial


@pytest.mark.parametrize("name", sorted({"avx", "avx2", "avx512", "neon", ""} - set(SUPPORTED)))
def test_use_cpu_capability_refuses(name):
    with pytest.raises(ValueError, match=f"default.*got '{name}'"), tp.use_cpu_capability(name):
        pass


@pytest.mark.parametrize(
    ("environment", "expected", "warnings"),
    [
        ({}, SUPPORTED[-1], 0),
        ({"ATEN_CPU_CAPABILITY": "default"}, "default", 0),
        ({"ATEN_CPU_CAPABILITY": "default", "PERCEPT_CPU_CAPABILITY": "x"}, SUPPORTED[-1], 1),
        ({"PERCEPT_CPU_CAPABILITY": " AVX512 "}, SUPPORTED[-1], int("avx512" not in SUPPORTED)),
    ],
)
def test_environment_chooses_the_tier(environment, expected, warnings):
    result = run_python(SAMPLE + "print(tp.cpu_capability())", **environment)
    assert result.stdout.split() == [expected]
    assert result.stderr.count("; torch-percept uses") == warnings


def test_info():
    info = tp.info()
    assert info.torch_version == torch.__version__
    assert (info.cuda_off_reason is None) == tp.cuda_available()
    assert "lookup_stub" in info.kernels
    for stub, kernels in info.kernels.items():
        assert kernels[: len(SUPPORTED)] == SUPPORTED
        assert ("cuda" in kernels) == bool(info.cuda_architectures)
        assert stub in str(info)


def test_the_package_requires_the_torch_it_was_built_with():
    wanted = [Requirement(each) for each in metadata.requires("torch-percept")]
    (versions,) = [each.specifier for each in wanted if each.name == "torch"]
    bindings = {folder.name.split(".")[1] for folder in LIBRARIES.glob("torch-*")}
    assert {str(minor) for minor in range(99) if f"2.{minor}.1" in versions} == bindings
    assert metadata.version("torch-percept") == tp.__version__


def test_import_after_a_torch_upgrade_says_how_to_rebuild():
    result = run_python("import torch; torch.__version__ = '9.1.0'; import torch_percept")
    message = result.stderr.splitlines()[-1]
    assert message.startswith("ImportError")
    assert all(part in message for part in (tp.info().built_with_torch, "9.1.0", "pip install"))


def test_import_beside_a_loaded_library(tmp_path):
    code = "import torch; torch.ops.load_library({!r}); import torch_percept"
    shutil.copytree(LIBRARIES, tmp_path / "lib", ignore=shutil.ignore_patterns("*cuda*"))
    binding = f"torch-{tp.info().built_with_torch}/libpercept.so"
    ours, copy = str(LIBRARIES / binding), str(tmp_path / "lib" / binding)
    assert run_python(code.format(ours)).returncode == 0
    message = run_python(code.format(copy)).stderr.splitlines()[-1]
    assert message.startswith("ImportError: another copy")


@pytest.mark.skipif(not tp.info().cuda_toolkit, reason="built without CUDA")
class TestCudaLibrary:
    def test_needs_no_other_cuda_library(self):
        for library in LIBRARIES.rglob("*.so"):
            dynamic = subprocess.check_output(["readelf", "--dynamic", library], text=True)
            needed = [line for line in dynamic.splitlines() if "(NEEDED)" in line]
            assert needed
            assert not [line for line in needed if "cuda" in line]

    def test_cpu_works_without_a_gpu(self):
        result = run_python(SAMPLE + "print(tp.cuda_available())", CUDA_VISIBLE_DEVICES="")
        assert result.stdout.split() == ["False"]

    @pytest.mark.cuda
    def test_a_gpu_without_code_is_named(self):
        """The driver is told to use neither machine code nor PTX."""
        code = SAMPLE + "tp.oriented_nms(torch.empty(8, 1, 1, device='cuda'))"
        message = run_python(code, CUDA_FORCE_PTX_JIT="1", CUDA_DISABLE_PTX_JIT="1").stderr
        built = " ".join(tp.info().cuda_architectures)
        assert all(
            part in message
            for part in (torch.cuda.get_device_name(), built, "TORCH_CUDA_ARCH_LIST")
        ), message

    def test_cpu_works_when_it_cannot_be_loaded(self, tmp_path):
        copy = shutil.copytree(LIBRARIES.parent, tmp_path / "torch_percept")
        (copy / "lib" / "libpercept_cuda.so").write_bytes(b"damaged")
        result = run_python(SAMPLE + "print(tp.info().cuda_off_reason)", PYTHONPATH=str(tmp_path))
        assert result.stdout.startswith("libpercept_cuda.so could not be loaded")
