"""The BSDS500 boundary benchmark's F-measure at the best common threshold (ODS)."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import cKDTree
from skimage import morphology

Array = NDArray[Any]

THRESHOLDS = np.r_[0.02:0.2:0.01, 0.2:0.4:0.02, 0.4:0.8:0.05]
REACH = 0.0075  # of the image's diagonal


def _matched(found: Array, truth: Array, reach: float) -> Array:
    """The found pixels in a least-cost one-to-one matching with true ones."""
    near = cKDTree(truth).sparse_distance_matrix(cKDTree(found), reach, output_type="ndarray")
    costs = scipy.sparse.csr_matrix(
        (np.round(100 * near["v"]) + 1, (near["i"], near["j"])), (len(truth), len(found))
    )
    unmatched = scipy.sparse.identity(len(truth)) * round(1e4 * reach)
    _, columns = min_weight_full_bipartite_matching(scipy.sparse.hstack([costs, unmatched]).tocsr())
    return columns[columns < len(found)]


def counts(strength: Array, truth_file: Path) -> Array:
    """Per threshold: true pixels found, true pixels, found pixels that are true, found pixels."""
    drawings = scipy.io.loadmat(truth_file)["groundTruth"][0]
    truths = [np.argwhere(drawing["Boundaries"][0, 0]) for drawing in drawings]
    reach = REACH * np.hypot(*strength.shape)
    rows = []
    for threshold in THRESHOLDS:
        found = np.argwhere(morphology.thin(strength >= threshold))
        hits = [_matched(found, truth, reach) for truth in truths] if len(found) else [np.empty(0)]
        correct = len(np.unique(np.concatenate(hits)))
        rows.append([sum(map(len, hits)), sum(map(len, truths)), correct, len(found)])
    return np.array(rows)


def ods(total: Array) -> float:
    recall, precision = total[:, 0] / total[:, 1], total[:, 2] / np.maximum(total[:, 3], 1)
    return float(np.max(2 * recall * precision / np.maximum(recall + precision, 1e-9)))
