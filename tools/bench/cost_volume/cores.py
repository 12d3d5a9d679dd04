"""Some of the CPU's forward passes again: beside one thread, and in bfloat16."""

from collections.abc import Sequence
from dataclasses import replace

import torch

import torch_percept as tp
from bench.case import Case, Row, Verdict
from bench.contenders import ONE_THREAD, on_one_thread
from bench.targets import faster, only, within

_LEAST_GAIN_OF_16_THREADS = {
    "RAFT Sintel, 32 lookups": 11,
    "PWC level 2": 9,
    "sample, smooth": None,
    "PWC level 3": None,
    "FlowNetC": None,
    "DispNet": None,
}


def _bfloat16_pays(row: Row, earlier: Sequence[Row]) -> Verdict | None:
    multiplies = tp.cpu_capability() == "avx512" and torch.cpu._is_avx512_bf16_supported()
    return within(1 / 1.8, dtype="float32")(row, earlier) if multiplies else None


def _variant(case: Case, least: int | None) -> Case:
    def threads_pay(row: Row, earlier: Sequence[Row]) -> Verdict | None:
        if least is None or torch.get_num_threads() != 16:
            return None
        return faster(least, ONE_THREAD)(row, earlier)

    return replace(
        case,
        name=f"{case.name}, cores",
        peers={ONE_THREAD: on_one_thread(case.ours)},
        targets=[only(threads_pay, dtype="float32"), only(_bfloat16_pays, dtype="bfloat16")],
        backward=False,
        dtypes=(torch.float32, torch.bfloat16),
    )


def variants(cases: Sequence[Case]) -> list[Case]:
    return [
        _variant(case, _LEAST_GAIN_OF_16_THREADS[case.name])
        for case in cases
        if case.device == "cpu" and case.name in _LEAST_GAIN_OF_16_THREADS
    ]
