import importlib
import sys
from types import ModuleType

import pytest

from torch_percept import compat
from torch_percept.compat._extensions import SERVED


@pytest.fixture
def installed(own_imports):
    """Imports a served name after `install`, with empty packages in its project's place."""
    compat.install()

    def load(name):
        parts = name.split(".")
        for package in (".".join(parts[:end]) for end in range(1, len(parts))):
            if package not in SERVED:
                sys.modules.setdefault(package, ModuleType(package)).__path__ = []
        return importlib.import_module(name)

    return load
