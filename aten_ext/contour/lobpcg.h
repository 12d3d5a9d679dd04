// The lowest eigenpairs of L u = value D u for the pixel graph, after the constant one.
#pragma once

#include <ATen/core/Tensor.h>

namespace percept::aten {

struct Goal {
  int count;
  double tolerance;  // of each vector's error in the energy norm, relative to the vector's
  int max_iterations;
};

// Where the graph has too few nodes, the last pairs are zeros.
struct Eigenpairs {
  at::Tensor values;   // [count]
  at::Tensor vectors;  // [pixels, count], with u' D u = 1
  double error = 0;    // an estimate, to compare with the tolerance
  int iterations = 0;
};

// `affinity` is contiguous float32.
Eigenpairs lowest_eigenpairs(const at::Tensor& affinity, const Goal& goal);

}  // namespace percept::aten
