// correlation and groupwise_cost_volume: the two public forms of the shifted products.
#include <ATen/ops/constant_pad_nd.h>
#include <percept/cost_volume.h>

#include "aten_ext/cost_volume/feature_maps.h"
#include "aten_ext/cost_volume/shifted_products.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

using at::IntArrayRef;
using at::Tensor;

// A convolution's window along one axis.
struct KernelAxis {
  std::int64_t size, stride, padding, dilation;

  std::int64_t span() const { return dilation * (size - 1) + 1; }

  // Adds up the window at each of its places along `dim`.
  Tensor sum(Tensor volume, std::int64_t dim) const {
    if (padding > 0) {
      const std::int64_t along_x = dim == 4 ? padding : 0, along_y = padding - along_x;
      volume = at::constant_pad_nd(volume, {along_x, along_x, along_y, along_y});
    }
    const auto tap = [&](std::int64_t index) {
      const c10::SymInt end = volume.sym_size(dim) - (size - 1 - index) * dilation;
      return volume.slice_symint(dim, index * dilation, end, stride);
    };
    Tensor total = tap(0);
    for (std::int64_t index = 1; index < size; ++index) total = total.add(tap(index));
    return total;
  }
};

// The kernel's taps all see the same shift, so the products are taken once per pixel and a box
// filter adds them up: the cost of a k x k kernel grows with k, not with k^2 C.
Tensor correlate(const Tensor& f1, const Tensor& f2, IntArrayRef kernel_size,
                 IntArrayRef patch_size, IntArrayRef stride, IntArrayRef padding,
                 IntArrayRef dilation, IntArrayRef dilation_patch, double scale) {
  const Checks check("correlation");
  check_feature_pair(check, {"f1", f1}, {"f2", f2});
  const auto [ky, kx] = check.pair("kernel_size", kernel_size, 1, dispatch::kMaxShifts);
  const auto [ny, nx] = check.pair("patch_size", patch_size, 1, dispatch::kMaxShifts);
  const auto [sy, sx] = check.pair("stride", stride, 1, dispatch::kMaxDilation);
  const auto [py, px] = check.pair("padding", padding, 0, dispatch::kMaxDilation);
  const auto [dy, dx] = check.pair("dilation", dilation, 1, dispatch::kMaxDilation);
  const auto [step_y, step_x] =
      check.pair("dilation_patch", dilation_patch, 1, dispatch::kMaxDilation);
  const std::array<std::int64_t, 2> first{-(ny - 1) / 2 * std::int64_t{step_y},
                                          -(nx - 1) / 2 * std::int64_t{step_x}},
      step{step_y, step_x}, count{ny, nx};
  if (ky * kx == 1 && sy == 1 && sx == 1 && py + px == 0) {
    return shifted_products(f1, f2, first, step, count, scale, false);
  }

  const KernelAxis y{ky, sy, py, dy}, x{kx, sx, px, dx};
  check.that(
      f1.sym_size(2) + 2 * y.padding >= y.span() && f1.sym_size(3) + 2 * x.padding >= x.span(),
      "kernel_size ", kernel_size, " with dilation ", dilation, " must fit f1 with padding ",
      padding, ", got shape ", f1.sym_sizes());
  // Terms of a sum are not rounded to half precision.
  const at::ScalarType type = f1.scalar_type();
  const at::ScalarType summed = ky * kx > 1 ? c10::promoteTypes(type, at::kFloat) : type;
  const Tensor products =
      shifted_products(f1.to(summed), f2.to(summed), first, step, count, scale, false);
  return x.sum(y.sum(products, 3), 4).to(type).contiguous();
}

// Each group is an image of its own, shifted to the left.
Tensor groupwise(const Tensor& left, const Tensor& right, std::int64_t disparities,
                 std::int64_t groups) {
  const Checks check("groupwise_cost_volume");
  check_feature_pair(check, {"left", left}, {"right", right});
  check.in_range("disparities", disparities, 1, dispatch::kMaxShifts);
  check.in_range("groups", groups, 1, dispatch::kMaxChannels);
  const auto size = left.sym_sizes();
  check.that(size[1] % groups == 0, "groups must divide the ", size[1], " channels, got ", groups);
  const c10::SymDimVector grouped{size[0] * groups, size[1] / groups, size[2], size[3]};
  return shifted_products(left.reshape_symint(grouped), right.reshape_symint(grouped), {0, 0},
                          {1, -1}, {1, disparities}, 1.0, true)
      .view_symint({size[0], groups, disparities, size[2], size[3]});
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define_with_unnarrowed_twin<correlate>(
      m,
      "correlation(Tensor f1, Tensor f2, int[2] kernel_size=1, int[2] patch_size=1, "
      "int[2] stride=1, int[2] padding=0, int[2] dilation=1, int[2] dilation_patch=1, *, "
      "float scale=1.0) -> Tensor");

  Operator(
      m,
      "groupwise_cost_volume(Tensor left, Tensor right, int disparities, int groups=1) -> Tensor")
      .composite<groupwise>()
      .autocast(Cast::kNarrow, {"left", "right"})
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor correlation(const at::Tensor& f1, const at::Tensor& f2, Pair kernel_size,
                       Pair patch_size, Pair stride, Pair padding, Pair dilation,
                       Pair dilation_patch, double scale) {
  static const auto op = aten::find_operator<decltype(aten::correlate)>("percept::correlation");
  return op.call(f1, f2, kernel_size, patch_size, stride, padding, dilation, dilation_patch, scale);
}

at::Tensor groupwise_cost_volume(const at::Tensor& left, const at::Tensor& right,
                                 std::int64_t disparities, std::int64_t groups) {
  static const auto op =
      aten::find_operator<decltype(aten::groupwise)>("percept::groupwise_cost_volume");
  return op.call(left, right, disparities, groups);
}

}  // namespace percept
