// correlation.
#include "ops/cost_volume/correlation.h"

#include <percept/cost_volume.h>

#include "aten_ext/cost_volume/empty_volume.h"
#include "aten_ext/cost_volume/map_gradients.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace correlation = ops::correlation;
using at::IntArrayRef;
using at::Tensor;

// The private operators take the six pairs as one list.
correlation::Params correlation_params(IntArrayRef pairs, double scale) {
  Checks(correlation::kName).that(pairs.size() == 12, "pairs must hold 12 values, got ", pairs);
  const auto pair = [&](std::size_t i) { return ops::Pair(pairs[2 * i], pairs[2 * i + 1]); };
  return {pair(0), pair(1), pair(2), pair(3), pair(4), pair(5), scale};
}

Tensor correlation_forward(const Tensor& f1, const Tensor& f2, IntArrayRef pairs, double scale,
                           OptionalFormat format) {
  const auto params = correlation_params(pairs, scale);
  const auto shape = correlation::checked_shape<Tensors>(f1, f2, params);
  Tensor out = empty_volume(correlation::kName, shape, f1, format);
  compute_on(out, [&](Context& context) {
    correlation::run(context, view_of<4>(f1), view_of<4>(f2), view_of<5>(out), params);
  });
  return out;
}

std::vector<Tensor> correlation_backward(const Tensor& grad, const Tensor& f1, const Tensor& f2,
                                         IntArrayRef pairs, double scale,
                                         std::array<bool, 2> wanted) {
  const auto params = correlation_params(pairs, scale);
  Checks(correlation::kName)
      .gradient(grad, correlation::checked_shape<Tensors>(f1, f2, params), {"f1", f1});
  return map_gradients(f1, f2, wanted, [&](Context& context, const ops::MapGradients& grads) {
    correlation::backward(context, view_of<5>(grad), view_of<4>(f1), view_of<4>(f2), grads, params);
  });
}

Tensor correlate(const Tensor& f1, const Tensor& f2, IntArrayRef kernel_size,
                 IntArrayRef patch_size, IntArrayRef stride, IntArrayRef padding,
                 IntArrayRef dilation, IntArrayRef dilation_patch, double scale,
                 OptionalFormat format) {
  static const auto op = find_operator<decltype(correlation_forward)>("percept::_correlation");
  c10::SmallVector<std::int64_t, 12> pairs;
  const auto add = [&](const char* name, IntArrayRef values) {
    const ops::Pair pair = pair_of(correlation::kName, name, values);
    pairs.append({pair.y, pair.x});
  };
  add("kernel_size", kernel_size), add("patch_size", patch_size), add("stride", stride);
  add("padding", padding), add("dilation", dilation), add("dilation_patch", dilation_patch);
  return op.call(f1, f2, pairs, scale, format);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define_with_unnarrowed_twin<correlate>(
      m,
      "correlation.extended(Tensor f1, Tensor f2, int[2] kernel_size=1, int[2] patch_size=1, "
      "int[2] stride=1, int[2] padding=0, int[2] dilation=1, int[2] dilation_patch=1, *, "
      "float scale=1.0, MemoryFormat? memory_format=None) -> Tensor")
      .released_with(9);

  Operator(m,
           "_correlation(Tensor f1, Tensor f2, int[] pairs, float scale, *, MemoryFormat? "
           "memory_format=None) -> Tensor")
      .kernel<correlation_forward>()
      .gradient({.subject = "correlation",
                 .backward = "_correlation_backward",
                 .of = {"f1", "f2"},
                 .linear_in = {{"f1"}, {"f2"}}})
      .batch_first();

  Operator(m,
           "_correlation_backward(Tensor grad, Tensor f1, Tensor f2, int[] pairs, float scale, "
           "bool[2] wanted) -> Tensor[]")
      .kernel<correlation_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor correlation(const at::Tensor& f1, const at::Tensor& f2, Pair kernel_size,
                       Pair patch_size, Pair stride, Pair padding, Pair dilation,
                       Pair dilation_patch, double scale, at::MemoryFormat memory_format) {
  static const auto op =
      aten::find_operator<decltype(aten::correlate)>("percept::correlation.extended");
  return op.call(f1, f2, kernel_size, patch_size, stride, padding, dilation, dilation_patch, scale,
                 memory_format);
}

at::Tensor correlation(const at::Tensor& f1, const at::Tensor& f2, Pair kernel_size,
                       Pair patch_size, Pair stride, Pair padding, Pair dilation,
                       Pair dilation_patch, double scale) {
  return correlation(f1, f2, kernel_size, patch_size, stride, padding, dilation, dilation_patch,
                     scale, at::MemoryFormat::Contiguous);
}

}  // namespace percept
