"""What `compat.install` serves and what it leaves, and the command that runs a script with it."""

import importlib
import importlib.util
import multiprocessing.spawn
import pickle
import pkgutil
import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest
import torch

from torch_percept import compat
from torch_percept.compat import spatial_correlation_sampler as sampler
from torch_percept.compat.__main__ import main
from torch_percept.compat._extensions import SERVED

pytestmark = pytest.mark.usefixtures("own_imports")

LIBRARY = EXTENSION_SUFFIXES[0]
POINTS = "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into a folder on sys.path."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        importlib.invalidate_caches()
        return path

    return write


@pytest.fixture
def no_sampler(monkeypatch):
    """Hides the real one, which `make sampler` installs."""
    path = [each for each in sys.path if not Path(each, "spatial_correlation_sampler").exists()]
    monkeypatch.setattr(sys, "path", path)


def reported():
    lines = []
    compat.install(report=lines.append)
    return dict(line.split(": ", 1) for line in lines)


def test_nothing_is_served_before_the_call():
    assert importlib.util.find_spec("corr_sampler") is None
    compat.install()
    assert importlib.util.find_spec("corr_sampler") is not None
    assert importlib.util.find_spec("corr_sampler_2") is None


def test_a_second_call_changes_nothing(installed):
    def state():
        return [
            *sys.meta_path,
            multiprocessing.spawn.get_preparation_data,
            installed("corr_sampler"),
        ]

    before = state()
    compat.install()
    assert state() == before


def test_the_call_imports_nothing(write):
    write("pcdet/__init__.py", "raise RuntimeError")
    write("pcdet/ops/__init__.py", "raise RuntimeError")
    write("pcdet/ops/ingroup_inds/ingroup_inds_op.py")
    before = set(sys.modules)
    assert reported()[POINTS] == "served, but each of its functions raises"
    assert set(sys.modules) == before


@pytest.mark.usefixtures("no_sampler")
@pytest.mark.parametrize("name", SERVED)
def test_every_name_is_served(installed, name):
    module = installed(name)
    assert (module.__name__, module.__spec__.origin) == (name, "torch_percept")
    assert set(getattr(module, "__all__", ())) <= set(vars(module))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_name_inside_a_project_that_was_imported_before(write):
    write("groundingdino/__init__.py")
    importlib.import_module("groundingdino")
    compat.install()
    assert importlib.util.find_spec("groundingdino._C").name == "groundingdino._C"
    if hasattr(pkgutil, "find_loader"):  # until Python 3.14
        assert pkgutil.find_loader("groundingdino._C") is not None
    from groundingdino import _C

    assert "ms_deform_attn_forward" in vars(_C)


def test_no_project_is_made_up():
    compat.install()
    with pytest.raises(ModuleNotFoundError, match="'groundingdino'"):
        importlib.import_module("groundingdino._C")


@pytest.mark.parametrize("name", ["corr_sampler", "groundingdino._C"])
def test_an_installed_one_is_left(write, name):
    write("groundingdino/__init__.py")
    path = write(name.replace(".", "/") + ".py")
    assert reported()[name] == f"left, because it is installed at {path}"
    assert importlib.import_module(name).__file__ == str(path)
    assert reported()[name] == "left, because it is imported already"


def test_a_library_that_loads_is_left(write):
    path = shutil.copy(np.random.mtrand.__file__, write("corr_sampler" + LIBRARY))
    assert reported()["corr_sampler"].startswith("left")
    assert importlib.util.find_spec("corr_sampler").origin == str(path)


def test_a_library_that_cannot_be_loaded_is_replaced_with_a_warning(write):
    write("groundingdino/__init__.py")
    write("groundingdino/_C" + LIBRARY, "built for another machine")
    assert "served, because the original cannot be loaded" in reported()["groundingdino._C"]
    with pytest.warns(UserWarning, match=r"groundingdino\._C, which cannot be loaded: .*_C\."):
        from groundingdino import _C
    assert "ms_deform_attn_forward" in vars(_C)


def test_an_installed_package_gets_no_module_of_ours(write):
    write("spatial_correlation_sampler/__init__.py")
    compat.install()
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("spatial_correlation_sampler.spatial_correlation_sampler")


@pytest.mark.parametrize("is_early", [False, True])
def test_a_folder_of_sources_is_no_extension(write, is_early):
    write("alt_cuda_corr/correlation.cpp")
    early = importlib.import_module("alt_cuda_corr") if is_early else None
    assert reported()["alt_cuda_corr"] == "served"
    assert "forward" in vars(early or importlib.import_module("alt_cuda_corr"))


def test_a_missing_function_raises_when_it_is_called(installed):
    installed(POINTS)
    from pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda import ball_query_wrapper

    with pytest.raises(NotImplementedError, match=f"{POINTS}.ball_query_wrapper"):
        ball_query_wrapper(1, radius=2)
    assert pickle.loads(pickle.dumps(ball_query_wrapper)) is ball_query_wrapper
    assert not hasattr(installed(POINTS), "__wrapped__")


def test_a_missing_class_raises_when_it_is_made(installed):
    module = installed("corr_sampler")

    class Block(torch.nn.Identity, module.Sparse):
        pass

    assert issubclass(Block, module.Sparse)
    assert not isinstance(torch.nn.Identity(), module.Sparse)
    for each in (module.Sparse, Block):
        with pytest.raises(NotImplementedError, match=r"corr_sampler\.Sparse"):
            each(3)


@pytest.mark.usefixtures("no_sampler")
def test_a_pickle_of_the_original_sampler_opens(installed):
    ours = pickle.dumps(sampler.SpatialCorrelationSampler(patch_size=3), protocol=0)
    theirs = ours.replace(b"torch_percept.compat.", b"spatial_correlation_sampler.")
    assert theirs != ours
    assert pickle.loads(theirs).patch_size == 3
    package = installed("spatial_correlation_sampler")
    assert package.SpatialCorrelationSampler is sampler.SpatialCorrelationSampler


def test_report_must_be_callable():
    with pytest.raises(TypeError, match="report must be callable or None, got bool"):
        compat.install(report=True)


SCRIPT = """
import sys, torch, corr_sampler, beside
from torch.utils.data import DataLoader

class Taps:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return corr_sampler.forward(beside.VOLUME, torch.full((1, 1, 1, 1), 1.5), 0)[0].item()

if __name__ == "__main__":
    loader = DataLoader(Taps(), None, num_workers=1, multiprocessing_context="spawn")
    print(*loader, *sys.argv[1:])
    sys.exit(3)
"""


def test_the_command_runs_a_script_and_its_spawned_workers(write):
    write("beside.py", "import torch; VOLUME = torch.arange(4.0).view(1, 1, 1, 4)")
    command = ["-m", "torch_percept.compat", "--report", write("train.py", SCRIPT), "-m", "--help"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (3, "1.5 -m --help\n"), done.stderr
    assert "corr_sampler: served\n" in done.stderr


def test_the_command_runs_a_module(write, monkeypatch, capsys):
    write("tool.py", "import sys, corr_sampler; print(__name__, *sys.argv[1:])")
    monkeypatch.setattr(multiprocessing, "set_forkserver_preload", list)
    monkeypatch.setattr(sys, "argv", ["", "-m", "tool", "--report", "2"])
    main()
    assert capsys.readouterr() == ("__main__ --report 2\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "name a script"), (["absent.py"], "no script absent.py")]
)
def test_the_command_names_what_is_wrong(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(sys, "argv", ["", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err
