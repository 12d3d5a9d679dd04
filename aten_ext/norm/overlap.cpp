#include "aten_ext/norm/overlap.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace percept::aten {
namespace {

// The multiples of each stride, in bytes, that a sum may take. The widest comes first.
struct Multiples {
  std::int64_t least = 0, most = 0;
};
using Terms = std::map<std::int64_t, Multiples, std::greater<>>;

// Whether the terms can add up to `target`. A stride leaves few choices that the narrower ones can
// make up for.
bool can_sum_to(std::int64_t target, Terms::const_iterator term, Terms::const_iterator end) {
  if (term == end) return target == 0;
  const auto [stride, multiples] = *term++;
  std::int64_t least = 0, most = 0, divisor = stride;
  for (auto rest = term; rest != end; ++rest) {
    least += rest->first * rest->second.least, most += rest->first * rest->second.most;
    divisor = std::gcd(divisor, rest->first);
  }
  if (target % divisor != 0) return false;
  const std::int64_t last = std::min(multiples.most, (target - least) / stride);
  for (std::int64_t i = std::max(multiples.least, (target - most) / stride); i <= last; ++i) {
    if (can_sum_to(target - i * stride, term, end)) return true;
  }
  return false;
}

// Calls body(stride in bytes, highest index) for each way from the first element to the others,
// and from an element's first `unit` bytes to its last.
template <class Body>
void for_each_axis(const at::Tensor& tensor, std::int64_t unit, const Body& body) {
  if (tensor.element_size() > unit) body(unit, tensor.element_size() / unit - 1);
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) == 1 || tensor.stride(dim) == 0) continue;
    body(tensor.stride(dim) * tensor.element_size(), tensor.size(dim) - 1);
  }
}

}  // namespace

bool same_strides(const at::Tensor& a, const at::Tensor& b) {
  for (std::int64_t dim = 0; dim < a.dim(); ++dim) {
    if (a.size(dim) > 1 && a.stride(dim) != b.stride(dim)) return false;
  }
  return true;
}

bool has_nested_strides(const at::Tensor& tensor) {
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    std::int64_t passed = 0;
    for (std::int64_t other = 0; other < tensor.dim(); ++other) {
      if (other == dim || tensor.stride(other) > tensor.stride(dim)) continue;
      passed += (tensor.size(other) - 1) * tensor.stride(other);
    }
    if (tensor.size(dim) > 1 && tensor.stride(dim) <= passed) return false;
  }
  return true;
}

Overlap overlap_of(const at::Tensor& a, const at::Tensor& b) {
  const std::int64_t distance = reinterpret_cast<std::intptr_t>(b.const_data_ptr()) -
                                reinterpret_cast<std::intptr_t>(a.const_data_ptr());
  if (distance == 0 && a.sizes() == b.sizes() && a.dtype() == b.dtype() && same_strides(a, b)) {
    return Overlap::kSame;
  }
  const std::int64_t unit = std::min(a.element_size(), b.element_size());
  std::int64_t reach = 0;  // of the earlier one; most tensors lie apart
  for_each_axis(distance > 0 ? a : b, unit,
                [&](std::int64_t stride, std::int64_t last) { reach += stride * last; });
  if (std::abs(distance) > reach) return Overlap::kNone;

  Terms terms;
  for_each_axis(a, unit,
                [&](std::int64_t stride, std::int64_t last) { terms[stride].most += last; });
  for_each_axis(b, unit,
                [&](std::int64_t stride, std::int64_t last) { terms[stride].least -= last; });
  return can_sum_to(distance, terms.begin(), terms.end()) ? Overlap::kPartial : Overlap::kNone;
}

}  // namespace percept::aten
