"""The lidar stages' cases."""

from bench.lidar import graph, scaling, stages

CASES = [*stages.CASES, *graph.CASES, *scaling.CASES]
