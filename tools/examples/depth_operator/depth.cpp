// One function serves every device: it checks, allocates and calls the stub.
#include "depth.h"

#include <percept/kit.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

PERCEPT_DEFINE_STUB(depth_stub);

static at::Tensor to_depth(const at::Tensor& disparity, double focal_baseline, double max_depth) {
  TORCH_CHECK(disparity.dtype() == at::kFloat, "disparity must be float32, got ",
              disparity.dtype());
  TORCH_CHECK(focal_baseline > 0 && max_depth > 0, "focal_baseline and max_depth must be positive");
  at::Tensor depth = disparity.new_empty_symint(disparity.sym_sizes());
  if (depth.is_meta() || depth.numel() == 0) return depth;
  const at::Tensor dense = disparity.contiguous();
  percept::kit::run(depth_stub, dense,
                    {dense.const_data_ptr<float>(), depth.mutable_data_ptr<float>(), dense.numel(),
                     float(focal_baseline), float(focal_baseline / max_depth)});
  return depth;
}

TORCH_LIBRARY(example, m) {
  m.def("to_depth(Tensor disparity, float focal_baseline, float max_depth) -> Tensor");
  m.impl("to_depth", c10::DispatchKey::CompositeExplicitAutograd, &to_depth);
  m.impl("to_depth", c10::DispatchKey::Autograd, torch::autograd::autogradNotImplementedFallback());
}
