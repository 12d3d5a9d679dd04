"""What was rewritten and what was left, by the line of the model's code."""

from collections import Counter

from torch_percept._freeze.errors import Line


class Report:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, Line | None]] = Counter()

    def add(self, text: str, line: Line | None = None) -> None:
        self._counts[text, line] += 1

    def lines(self) -> list[str]:
        """A loop repeats a rewrite, and that is one line."""
        return [
            f"{line or 'model'}: {text}{f' ({count} times)' if count > 1 else ''}"
            for (text, line), count in self._counts.items()
        ]
