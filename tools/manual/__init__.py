"""Makes the parts of the manual that follow from the code."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
