#include "aten_ext/norm/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

namespace percept::aten {
namespace {

struct Axis {
  std::int64_t stride, last;  // in bytes, and the highest index
};

// Those that take the tensor anywhere, the widest stride first.
std::vector<Axis> axes_of(const at::Tensor& tensor) {
  std::vector<Axis> axes;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    const Axis axis{tensor.stride(dim) * tensor.element_size(), tensor.size(dim) - 1};
    if (axis.stride * axis.last > 0) axes.push_back(axis);
  }
  std::ranges::sort(axes, std::greater{}, &Axis::stride);
  return axes;
}

std::int64_t bytes_spanned(const at::Tensor& tensor) {
  std::int64_t bytes = tensor.element_size();
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    bytes += (tensor.size(dim) - 1) * tensor.stride(dim) * tensor.element_size();
  }
  return bytes;
}

// Whether two elements lie `distance` apart. Each stride passes all the narrower ones together, so
// only the two nearest multiples of it can work.
bool separates_elements(std::int64_t distance, std::span<const Axis> axes) {
  if (axes.empty()) return distance == 0;
  const auto [stride, last] = axes.front();
  const std::int64_t below = std::min(distance / stride, last);
  return separates_elements(distance - below * stride, axes.subspan(1)) ||
         (below < last && separates_elements((below + 1) * stride - distance, axes.subspan(1)));
}

}  // namespace

bool same_strides(const at::Tensor& a, const at::Tensor& b) {
  for (std::int64_t dim = 0; dim < a.dim(); ++dim) {
    if (a.size(dim) > 1 && a.stride(dim) != b.stride(dim)) return false;
  }
  return true;
}

Overlap overlap_of(const at::Tensor& a, const at::Tensor& b) {
  const std::int64_t distance = reinterpret_cast<std::intptr_t>(b.const_data_ptr()) -
                                reinterpret_cast<std::intptr_t>(a.const_data_ptr());
  if (std::abs(distance) >= bytes_spanned(distance > 0 ? a : b)) return Overlap::kNone;
  if (a.sizes() == b.sizes() && a.dtype() == b.dtype() && same_strides(a, b)) {
    if (distance == 0) return Overlap::kSame;
    return separates_elements(std::abs(distance), axes_of(a)) ? Overlap::kPartial : Overlap::kNone;
  }
  // The later one's first element is within the earlier one's span.
  const bool has_no_gaps = (distance > 0 ? a : b).is_non_overlapping_and_dense();
  return distance == 0 || has_no_gaps ? Overlap::kPartial : Overlap::kUnknown;
}

}  // namespace percept::aten
