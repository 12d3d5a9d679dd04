"""Whole models on each route out of PyTorch, side by side."""
