"""Makes the Makefile's virtual environment, and installs into it what is missing.

Usage: environment.py VENV REQUIREMENT...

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


def main(folder: Path, requirements: list[str]) -> int:
    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True, symlinks=True)
        if shared := _folder_of_supported_torch():
            print(f"Using the torch in {shared}")
            packages = next(folder.glob("lib/python*/site-packages"))
            (packages / "outer-packages.pth").write_text(shared + "\n", encoding="utf-8")
    return subprocess.call([python, "-m", "pip", "install", "--quiet", *requirements])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
