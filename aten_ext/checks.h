// Argument checks. They work on symbolic sizes, so the meta kernels refuse what the real ones do.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>

namespace percept::aten {

// A tensor with the name that its caller knows it by.
struct Named {
  const char* name;
  const at::Tensor& tensor;
};

// Messages name the operator, the argument, its value and what was expected.
class Checks {
 public:
  explicit Checks(const char* op) : op_(op) {}

  template <class... Parts>
  void that(bool holds, const Parts&... message) const {
    TORCH_CHECK(holds, op_, ": ", message...);
  }

  // `layout` names the dimensions: "[B, C, H, W]".
  void rank(Named argument, std::int64_t expected, const char* layout) const;
  void floating(Named argument) const;
  void integral(Named argument) const;
  void same_dtype(Named argument, Named reference) const;
  void same_device(Named argument, Named reference) const;
  // `what` names the dimension: "batch size".
  void same_size(Named argument, Named reference, std::int64_t dim, const char* what) const;
  // `what` is a phrase for the expected size: "one value for each box".
  void size_is(Named argument, std::int64_t dim, const c10::SymInt& expected,
               const char* what) const;
  void size_at_most(Named argument, std::int64_t dim, std::int64_t limit, const char* what) const;

  // The same shape, type and device.
  void alike(Named argument, Named reference) const;
  // `grad` can be the gradient of a result of this shape that was computed from `reference`.
  void gradient(const at::Tensor& grad, c10::SymIntArrayRef shape, Named reference) const;

  int in_range(const char* name, std::int64_t value, std::int64_t low, std::int64_t high) const;
  // One value or (vertical, horizontal).
  std::array<int, 2> pair(const char* name, at::IntArrayRef values, std::int64_t low,
                          std::int64_t high) const;

 private:
  const char* op_;
};

}  // namespace percept::aten
