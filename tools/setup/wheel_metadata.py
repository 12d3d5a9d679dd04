"""The metadata that only the build knows. scikit-build-core calls this."""

import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    # PyTorch's C++ ABI changes with each minor version, so a wheel runs with that one alone.
    major, minor = version("torch").split(".")[:2]
    cmake = Path("CMakeLists.txt").read_text(encoding="utf-8")
    return {
        "version": re.findall(r"project\(percept VERSION (\S+)", cmake)[0],
        "dependencies": [f"torch=={major}.{minor}.*", *settings["dependencies"]],
    }


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    """Tells installers that a wheel's requirements may differ from the source distribution's."""
    return {"dependencies": True}
