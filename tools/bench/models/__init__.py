"""Whole models with random weights, by the wall clock."""

from bench.models import inference, training, untuned

CASES = [*inference.CASES, *training.CASES, *untuned.CASES]
