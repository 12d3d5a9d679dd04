#include "ops/dimensions.h"

namespace percept::ops {

std::array<int, 6> memory_order(const View<6>& view) {
  const auto width = [&](int dim) { return view.size[dim] == 1 ? INT64_MAX : view.stride[dim]; };
  std::array<int, 6> order{};
  for (int dim = 0; dim < 6; ++dim) {
    int place = 0;
    for (int other = 0; other < 6; ++other)
      place += other < dim ? width(other) >= width(dim) : width(other) > width(dim);
    order[place] = dim;
  }
  return order;
}

void merge_dimensions(std::span<View<6>> views) {
  const View<6>& first = views.front();
  const std::array<int, 6> order = memory_order(first);
  std::int64_t size[6] = {1, 1, 1, 1, 1, 1};
  int innermost[6], last = 6;  // of the dimensions that each merged one is made of
  for (int i = 5; i >= 0 && first.size[order[i]] > 1; --i) {
    const int dim = order[i];
    bool continues = last < 6;
    for (const View<6>& view : views)
      continues = continues && view.stride[dim] == view.stride[innermost[last]] * size[last];
    if (!continues) innermost[--last] = dim;
    size[last] *= first.size[dim];
  }
  for (View<6>& view : views) {
    const std::array stride = std::to_array(view.stride);
    for (int dim = 0; dim < 6; ++dim)
      view.size[dim] = size[dim], view.stride[dim] = dim < last ? 0 : stride[innermost[dim]];
  }
}

}  // namespace percept::ops
