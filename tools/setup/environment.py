"""Makes the Makefile's virtual environment, and installs into it what is missing.

Usage: environment.py VENV TORCH_REQUIREMENT [PIP_ARGUMENT...]

If the Python that runs this has a supported torch, the environment sees that Python's packages:
the build then suits the user's torch, and gigabytes are not downloaded again.
"""

import subprocess
import sys
import venv
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

OLDEST_TORCH = (2, 11)


def _folder_of_supported_torch() -> str | None:
    try:
        torch = distribution("torch")
    except PackageNotFoundError:
        return None
    supported = tuple(map(int, torch.version.split(".")[:2])) >= OLDEST_TORCH
    return str(torch.locate_file("")) if supported else None


def main(folder: Path, torch: str, others: list[str]) -> int:
    python = str(folder / "bin" / "python")
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True, symlinks=True)
        if shared := _folder_of_supported_torch():
            print(f"Using the torch in {shared}")
            packages = next(folder.glob("lib/python*/site-packages"))
            (packages / "outer-packages.pth").write_text(shared + "\n", encoding="utf-8")
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if (status := subprocess.call([*install, torch])) != 0 or not others:
        return status
    # Pinned, or torchvision would bring its own torch, which the build does not suit.
    ask = "from importlib.metadata import version; print(version('torch'))"
    installed = subprocess.check_output([python, "-c", ask], text=True).strip()
    return subprocess.call([*install, f"torch=={installed}", *others])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
