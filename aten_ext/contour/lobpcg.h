// The lowest eigenpairs of L u = value D u for the pixel graph, after the constant one.
#pragma once

#include <ATen/core/Tensor.h>

namespace percept::aten {

struct Goal {
  int count;
  double tolerance = 1e-2;  // of each vector's error in the energy norm, relative to the vector's
  int max_iterations = 100;
  // Gives up after this many iterations that do not halve the error. That happens where eigenvalues
  // are below float32's rounding of the Laplacian, as in a long image that contours cut through.
  int patience = 12;
};

// Where the graph has too few nodes, the last pairs are zeros.
struct Eigenpairs {
  at::Tensor values;   // [count], float32 on the device
  at::Tensor vectors;  // [count, H, W], with u' D u = 1
  double error = 0;    // an estimate, to compare with the tolerance
  int iterations = 0;
};

// `affinity` is contiguous float32.
Eigenpairs lowest_eigenpairs(const at::Tensor& affinity, const Goal& goal);

}  // namespace percept::aten
