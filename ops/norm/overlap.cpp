#include "ops/norm/overlap.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/layout.h"

namespace percept::ops {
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
void for_each_axis(const AnyView& view, std::int64_t unit, const Body& body) {
  const std::int64_t bytes = element_size(view.dtype);
  if (bytes > unit) body(unit, bytes / unit - 1);
  for (int dim = 0; dim < view.rank; ++dim) {
    if (view.size[dim] > 1 && view.stride[dim] != 0)
      body(view.stride[dim] * bytes, view.size[dim] - 1);
  }
}

}  // namespace

Overlap overlap_of(const AnyView& a, const AnyView& b) {
  const std::int64_t distance =
      reinterpret_cast<std::intptr_t>(b.data) - reinterpret_cast<std::intptr_t>(a.data);
  if (distance == 0 && std::ranges::equal(Views::sizes(a), Views::sizes(b)) && a.dtype == b.dtype &&
      same_strides(a, b)) {
    return Overlap::kSame;
  }
  const std::int64_t unit = std::min(element_size(a.dtype), element_size(b.dtype));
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

}  // namespace percept::ops
