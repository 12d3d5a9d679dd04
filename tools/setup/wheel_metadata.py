"""The metadata that only the build knows. scikit-build-core calls this."""

import os
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any


def _torch_requirement() -> str:
    """PyTorch's C++ ABI changes with each minor version, so a wheel runs with its own alone."""
    minors = {int(version("torch").split(".")[1])}
    for root in filter(None, os.environ.get("PERCEPT_MORE_TORCH_ROOTS", "").split(":")):
        header = Path(root, "include/torch/headeronly/version.h").read_text(encoding="utf-8")
        minors.add(int(re.findall(r"#define TORCH_VERSION_MINOR (\d+)", header)[0]))
    gaps = (f"!=2.{minor}.*" for minor in range(min(minors), max(minors)) if minor not in minors)
    return ",".join([f"torch>=2.{min(minors)}.0.dev0", f"<2.{max(minors) + 1}", *gaps])


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    cmake = Path("CMakeLists.txt").read_text(encoding="utf-8")
    return {
        "version": re.findall(r"project\(percept VERSION (\S+)", cmake)[0],
        "dependencies": [_torch_requirement(), *settings["dependencies"]],
    }


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    """Tells installers that a wheel's requirements may differ from the source distribution's."""
    return {"dependencies": True}
