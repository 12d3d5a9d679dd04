"""Draws each family's diagram into docs/diagrams/."""

from collections.abc import Iterable
from html import escape

from manual import ROOT

FOLDER = ROOT / "docs" / "diagrams"
CELL = 14
BLUE, ORANGE, PALE, INK = "#1f6fb2", "#e08a1e", "#cfe2f3", "#333"

Point = tuple[float, float]


def label(x: float, y: float, words: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="middle" fill="{INK}">{escape(words)}</text>'


def rectangle(
    x: float,
    y: float,
    width: float,
    height: float,
    fill: str = "none",
    stroke: str = "#aaa",
    turn: float = 0,
) -> str:
    turned = f' transform="rotate({turn:g} {x + width / 2:g} {y + height / 2:g})"' if turn else ""
    place = f'x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}"'
    return f'<rect {place} fill="{fill}" stroke="{stroke}"{turned}/>'


def line(points: Iterable[Point], colour: str = INK, *, is_arrow: bool = True) -> str:
    path = " ".join(f"{x:g},{y:g}" for x, y in points)
    tip = ' marker-end="url(#tip)"' if is_arrow else ""
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{tip}/>'


def dots(points: Iterable[Point], colour: str = ORANGE) -> str:
    return "".join(f'<circle cx="{x:g}" cy="{y:g}" r="2.5" fill="{colour}"/>' for x, y in points)


def grid(
    x: float,
    caption: str,
    marked: Iterable[tuple[int, int]] = (),
    fill: str = BLUE,
    size: tuple[int, int] = (7, 7),
) -> str:
    """Of `size` columns and rows, centred on y = 64."""
    (columns, rows), top = size, 64 - size[1] * CELL / 2
    cells = [rectangle(x + i * CELL, top + j * CELL, CELL, CELL, fill) for i, j in marked]
    across = "".join(f"M{x:g} {top + j * CELL:g}h{columns * CELL}" for j in range(rows + 1))
    down = "".join(f"M{x + i * CELL:g} {top:g}v{rows * CELL}" for i in range(columns + 1))
    return (
        "".join(cells)
        + f'<path d="{across}{down}" stroke="#aaa"/>'
        + label(x + columns * CELL / 2, 132, caption)
    )


def block(left: int, top: int, columns: int, rows: int) -> list[tuple[int, int]]:
    return [(left + i, top + j) for i in range(columns) for j in range(rows)]


def window(x: float, y: float) -> str:
    return dots((x + i * CELL, y + j * CELL) for i, j in block(-1, -1, 3, 3))


def step(x: float, words: str, length: float = 56) -> str:
    return line([(x, 64), (x + length, 64)]) + label(x + length / 2, 55, words)


def norm(marked: list[tuple[int, int]], caption: str, steps: list[str]) -> list[str]:
    parts = [grid(30, "x: channels × pixels", marked, PALE)]
    for place, words in enumerate(steps):
        left = 136 + 130 * place
        parts += [
            step(left, "", 18),
            rectangle(left + 24, 48, 100, 32, PALE),
            label(left + 74, 68, words),
        ]
    return [*parts, label(136 + 65 * len(steps), 108, caption)]


_EDGE = [(1, 6), (2, 5), (3, 4), (3, 3), (4, 2), (4, 1), (5, 0)]
_CLOUD = [
    (27, 40),
    (32, 34),
    (35, 44),
    (60, 78),
    (65, 75),
    (73, 80),
    (80, 76),
    (101, 35),
    (45, 104),
]

DIAGRAMS = {
    "cost-volumes": [
        grid(20, "a pixel of f1", [(2, 4)]),
        step(128, "dot"),
        grid(196, "correlation", block(1, 3, 3, 3), PALE) + window(231, 78),
        grid(320, "lookups", [(2, 4)], PALE) + window(386, 45) + line([(355, 78), (383, 48)]),
        grid(444, "stereo volumes", block(0, 4, 3, 1), PALE)
        + dots((451 + CELL * i, 78) for i in range(3)),
        step(552, ""),
        grid(620, "a cost for each tap", block(0, 0, 3, 3), ORANGE, (3, 3)),
    ],
    "sampling": [
        grid(20, "one pixel's volume, along D", block(3, 0, 4, 1), PALE, (11, 1))
        + dots((74 + CELL * i, 64) for i in range(3)),
        label(88, 44, "position"),
        step(184, "lookup"),
        grid(252, "its taps", block(0, 0, 3, 1), ORANGE, (3, 1)),
        grid(390, "nine coarse pixels", block(1, 1, 3, 3), PALE, (5, 5)) + window(425, 64),
        step(480, "convex_upsample", 100),
        grid(600, "f × f fine ones", block(0, 0, 4, 4), ORANGE, (4, 4)),
    ],
    "warping": [
        grid(68, "sample_patches: read a window", block(2, 1, 4, 4), PALE) + window(123, 57),
        grid(300, "warp: read at p + flow", block(4, 1, 2, 2), PALE)
        + dots([(321, 92)], BLUE)
        + line([(368, 45), (325, 88)]),
        grid(540, "splat: add at p + flow", block(4, 1, 2, 2), ORANGE)
        + dots([(561, 92)], BLUE)
        + line([(561, 92), (608, 45)]),
    ],
    "stereo": [
        grid(20, "left", [(5, 3)]),
        grid(140, "right, at x − d", block(1, 3, 5, 1), PALE),
        step(248, "census"),
        grid(316, "costs, along 8 paths", [(3, 3)])
        + "".join(
            line([(365 + 46 * i, 64 + 46 * j), (365 + 12 * i, 64 + 12 * j)], ORANGE)
            for i, j in block(-1, -1, 3, 3)
            if i or j
        ),
        step(424, "least, check, vote", 116),
        grid(552, "disparity", block(2, 2, 4, 3)),
    ],
    "batch-norm": norm(
        block(2, 0, 1, 7),
        "stored statistics for each channel; one pass over memory",
        ["normalise", "+ residual", "activation"],
    ),
    "group-norm": norm(
        block(2, 0, 3, 7),
        "statistics of each image's own group of channels",
        ["normalise", "activation", "+ residual", "activation"],
    ),
    "contours": [
        grid(20, "colour and textons", [(i, j) for x, j in _EDGE for i in range(x)], PALE),
        f'<circle cx="69" cy="64" r="28" fill="none" stroke="{ORANGE}"/>'
        + line([(55, 88), (83, 40)], ORANGE, is_arrow=False),
        step(128, "half-discs", 70),
        grid(208, "local contours", [*_EDGE[:3], *_EDGE[5:], (0, 1), (6, 5)]),
        step(316, "eigenvectors", 80),
        grid(406, "gPb", [(x + i, j) for x, j in _EDGE for i in (0, 1)]),
        step(514, "thin"),
        grid(582, "thin", _EDGE),
    ],
    "lidar": [
        rectangle(20, 15, 98, 98) + dots(_CLOUD) + label(69, 132, "merged sweeps"),
        step(128, "voxelize"),
        grid(
            196,
            "pillars on a canvas",
            sorted({((x - 20) // CELL, (y - 15) // CELL) for x, y in _CLOUD}),
        ),
        step(304, "network"),
        grid(372, "heat map", [(3, 4), (4, 4), (0, 1)], ORANGE),
        step(480, "decode, suppress", 104),
        rectangle(596, 15, 98, 98) + label(645, 132, "boxes"),
        rectangle(626, 68, 40, 18, "none", BLUE, -10)
        + rectangle(600, 30, 16, 16, "none", BLUE, 25),
    ],
}


def drawn(parts: list[str]) -> str:
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="144" '
            'font-family="sans-serif" font-size="12">',
            '<marker id="tip" refX="4" refY="2.5" markerWidth="5" markerHeight="5" orient="auto">'
            f'<path d="M0 0L5 2.5L0 5" fill="{INK}"/></marker>',
            rectangle(0, 0, 720, 144, "white", "none"),
            *parts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, diagram in DIAGRAMS.items():
        (FOLDER / f"{name}.svg").write_text(drawn(diagram), encoding="utf-8")
