"""Runs clang-tidy once on each C++ source of a build.

Usage: tidy.py BUILD JOBS

The build compiles a CPU kernel once per tier; it is checked as the AVX2 one, or the last there is.
The operators are checked as they are compiled, a family at a time.
"""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PRECOMPILED = r" -Winvalid-pch.*?cmake_pch\.hxx(?= -o )"
GCC_ONLY = (
    "-fno-fat-lto-objects",
    "-fno-gnu-unique",
    "-mno-avx256-split-unaligned-load",
    "-mno-avx256-split-unaligned-store",
)


def _commands(build: Path) -> dict[str, dict[str, str]]:
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    chosen = {}
    for entry in sorted(entries, key=lambda entry: "PERCEPT_TIER=avx2" in entry["command"]):
        file = Path(entry["file"]).resolve()
        is_source = file.is_relative_to(ROOT) and not file.is_relative_to(build)
        if file.name.endswith("_family.cpp") or (file.suffix == ".cpp" and is_source):
            for flag in GCC_ONLY:
                entry["command"] = entry["command"].replace(f" {flag}", "")
            entry["command"] = re.sub(PRECOMPILED, "", entry["command"])
            chosen[str(file)] = entry
    return chosen


def main(build: Path, jobs: int) -> int:
    commands = _commands(build)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        database = Path(folder) / "compile_commands.json"
        database.write_text(json.dumps(list(commands.values())), encoding="utf-8")

        def fails(file: str) -> bool:
            command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "-p", folder]
            result = subprocess.run([*command, file], capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode != 0

        failures = sum(pool.map(fails, commands))
    print(f"clang-tidy: {failures} of {len(commands)} files have findings")
    return int(failures > 0 or not commands)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), int(sys.argv[2])))
