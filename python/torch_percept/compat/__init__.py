"""Drop-in replacements for other libraries, and stand-ins for their compiled extensions."""

from torch_percept.compat._install import install

__all__ = ["install"]
