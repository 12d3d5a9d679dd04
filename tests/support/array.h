// A small tensor for the torch-free tests: float64 values on the host, and a copy of any type and
// layout on the device.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "dispatch/view.h"

namespace percept::test {

using dispatch::DType;
using Shape = std::vector<std::int64_t>;

inline constexpr DType kAllTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                      DType::kBFloat16};

enum class Layout {
  kContiguous,
  kChannelsLast,
  kGapped,  // every other element of a larger, unaligned tensor
};

// Rounds to nearest even, by arithmetic that the kernels do not share.
double rounded_to(DType dtype, double value);

// Calls body(indices) for each element of a shape, in row-major order.
template <class Body>
void for_each_index(const Shape& shape, const Body& body) {
  for (Shape at(shape.size()); at[0] < shape[0];) {
    body(at);
    for (auto dim = at.size() - 1; ++at[dim] == shape[dim] && dim > 0; --dim) at[dim] = 0;
  }
}

class Array {
 public:
  explicit Array(Shape shape);  // zeros

  // Normally distributed and representable in `dtype`.
  static Array random(Shape shape, DType dtype, unsigned seed);

  std::int64_t size(int dim) const { return shape_[dim]; }
  const Shape& shape() const { return shape_; }
  std::vector<double>& values() { return values_; }
  const std::vector<double>& values() const { return values_; }

  template <class... Index>
  double& operator()(Index... index) {
    return values_[flat(index...)];
  }
  template <class... Index>
  double operator()(Index... index) const {
    return values_[flat(index...)];
  }

 private:
  template <class... Index>
  std::int64_t flat(Index... index) const {
    std::int64_t offset = 0;
    int dim = 0;
    ((offset = offset * shape_[dim++] + index), ...);
    return offset;
  }

  Shape shape_;
  std::vector<double> values_;
};

// Memory that holds no value is NaN: an output before the kernel has run, and every gap.
class DeviceArray {
 public:
  DeviceArray(Shape shape, DType dtype, Layout layout = Layout::kContiguous);
  DeviceArray(const Array& values, DType dtype, Layout layout = Layout::kContiguous);

  template <int Rank>
  dispatch::View<Rank> view() const {
    dispatch::View<Rank> view{static_cast<char*>(memory_.get()) + first_ * element_size(dtype_),
                              dtype_};
    for (int dim = 0; dim < Rank; ++dim) {
      view.size[dim] = shape_.at(dim);
      view.stride[dim] = strides_.at(dim);
    }
    return view;
  }

  Array read() const;

 private:
  std::int64_t byte_offset(std::int64_t flat) const;

  Shape shape_, strides_;
  DType dtype_;
  std::int64_t first_ = 0;
  std::size_t bytes_;
  std::shared_ptr<void> memory_;
};

// Within the library's relative L2 tolerance for `dtype`, and NaN in the same places.
testing::AssertionResult is_close(const Array& actual, const Array& expected, DType dtype);

}  // namespace percept::test
