"""Writes the tables of the README and docs/performance.md, and the chart, from docs/benchmark/.

A page marks a table's place with `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
from typing import Any

from bench.results import Run, load
from manual import ROOT, tables

RESULTS = ROOT / "docs" / "benchmark"
PAGES = ROOT / "README.md", ROOT / "docs" / "performance.md"

# The cases that are shown one by one. The table of losses looks at all.
HEADLINES = """RAFT; raft_large, 1080p; SEA-RAFT; RAFT-Stereo; IGEV-Stereo; Deformable DETR;
    ConvNeXt-T"""
MODELS = """RAFT; raft_large; raft_large, 1080p; SEA-RAFT; SEA-RAFT, 1080p; RAFT-Stereo;
    IGEV-Stereo; Deformable DETR; ResNet-50; ConvNeXt-T; two small layers"""
OPERATORS = """sample, smooth; sample, scattered; PWC level 2; PWC level 6; FlowNetC; DispNet;
    RAFT Sintel, 12 lookups; RAFT Sintel, 32 lookups; RAFT 1080p, 12 lookups; RAFT 4K;
    RAFT training; RAFT-Stereo, 32 lookups; DROID; DPVO; tracks; plane sweep; group-wise;
    concatenation; IGEV volume, D innermost; upsampling; splat; warp; warp, 3x1080x1920;
    deformable attention, encoder; deformable attention, decoder;
    batch norm, add, ReLU, 256x256, NHWC; instance norm, ReLU, NHWC; group norm, SiLU, NCHW;
    lidar, voxelize; lidar, pillar features; lidar, scatter; lidar, decode; lidar, rotated NMS"""


def _names(text: str) -> list[str]:
    return re.split(r";\s+", text)


def _stored(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def _runs() -> dict[str, Run]:
    return {"GPU": load(RESULTS / "cuda.json", "cuda"), "CPU": load(RESULTS / "cpu.json", "cpu")}


def _tables() -> dict[str, tables.Table]:
    runs = _runs()
    gpu, cpu = runs.values()
    return {
        "headlines": tables.headlines(gpu, _names(HEADLINES)),
        "models on the GPU": tables.models_on_the_gpu(gpu, _names(MODELS)),
        "models on the CPU": tables.models_on_the_cpu(cpu, _names(MODELS)),
        "accelerated": tables.accelerated(runs),
        "untuned": tables.untuned(gpu),
        "operators on the GPU": tables.operators(gpu, _names(OPERATORS), "µs"),
        "operators on the CPU": tables.operators(cpu, _names(OPERATORS), "ms"),
        "shared memory": tables.slowdowns(gpu, load(RESULTS / "cuda-99kb.json", "cuda")),
        "losses": tables.losses(runs),
        "sweep": tables.sweep({"GPU": _stored("sweep-cuda"), "CPU": _stored("sweep-cpu")}),
        "stereo": tables.whole_jobs(runs, "stereo"),
        "contours": tables.whole_jobs(runs, "gPb"),
        "lidar graph": tables.stages(gpu, "lidar, Autoware's stages as a graph"),
        "deployment": tables.deployment(_stored("deploy")),
        "machines": tables.machines(runs),
    }


def filled(text: str) -> str:
    by_name = _tables()

    def block(found: re.Match[str]) -> str:
        head, *body = by_name[found[1]]
        lines = [f"| {' | '.join(cells)} |" for cells in (head, *body)]
        lines.insert(1, "|---" * len(head) + "|")
        return "\n".join([f"<!-- table: {found[1]} -->", *lines, "<!-- end -->"])

    return re.sub(r"<!-- table: (.*?) -->.*?<!-- end -->", block, text, flags=re.S)


def main() -> None:
    from manual import chart  # the tests have no matplotlib

    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    chart.save(ROOT / "docs" / "performance.svg", _runs(), _names(f"{MODELS}; {OPERATORS}"))


if __name__ == "__main__":
    main()
