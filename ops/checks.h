// Argument checks, written once for every framework and for symbolic sizes too.
//
// A framework F says how to look at its tensors, as `Views` below does for plain views. An
// operator's checked_shape<F> is then all that a binding needs to allocate a result or to infer its
// shape.
#pragma once

#include <percept/ops/views.h>

#include <optional>
#include <span>

#include "ops/message.h"

namespace percept::ops {

const char* name_of(DType dtype);

inline std::ostream& operator<<(std::ostream& out, Pair pair) {
  return out << '[' << pair.y << ", " << pair.x << ']';
}

struct Views {
  using Tensor = AnyView;
  using Int = std::int64_t;

  // What keeps this from being a tensor at all, or null.
  static const char* fault(const AnyView& view);
  // For an optional argument.
  static bool is_given(const AnyView& view);
  static std::span<const Int> sizes(const AnyView& view) {
    return {view.size, static_cast<std::size_t>(view.rank)};
  }
  static std::optional<DType> dtype(const AnyView& view) { return view.dtype; }
  static const char* type_name(const AnyView& view) { return name_of(view.dtype); }
  static int device(const AnyView&) { return 0; }  // the context's

  // Nothing for a symbolic size.
  static std::optional<std::int64_t> known(Int size) { return size; }
  static bool equal(Int a, Int b) { return a == b; }
};

template <class F>
using TensorOf = const typename F::Tensor&;

template <class F, std::size_t Rank>
using ShapeOf = Shape<Rank, typename F::Int>;

// A tensor with the name that its caller knows it by.
template <class F>
struct Named {
  const char* name;
  TensorOf<F> tensor;

  std::span<const typename F::Int> sizes() const { return F::sizes(tensor); }
  const typename F::Int& size(int dim) const {
    return sizes()[dim < 0 ? sizes().size() + dim : dim];
  }
  // 0 for a symbolic size, which is left to the real call: a guard would narrow an exported model.
  std::int64_t known_size(int dim) const { return F::known(size(dim)).value_or(0); }
};

// Messages name the operator, the argument, its value and what was expected.
template <class F = Views>
class Checks {
 public:
  using Argument = Named<F>;
  using Int = typename F::Int;
  using Sizes = std::span<const Int>;

  explicit Checks(const char* op) : op_(op) {}

  template <class... Parts>
  [[gnu::always_inline]] void that(bool holds, const Parts&... message) const {
    if (!holds) refuse(op_, {Part(message)...});
  }

  // Comes before any other check of a tensor. `layout` names the dimensions: "[B, C, H, W]".
  void exists(Argument argument, const char* layout) const;
  void rank(Argument argument, std::size_t expected, const char* layout) const;

  void floating(Argument argument) const;
  void integral(Argument argument) const;
  void same_dtype(Argument argument, Argument reference) const;
  void same_device(Argument argument, Argument reference) const;
  // `what` names the dimension: "batch size".
  void same_size(Argument argument, Argument reference, int dim, const char* what) const;
  // `what` is a phrase for the expected size: "one value for each box".
  void size_is(Argument argument, int dim, const Int& expected, const char* what) const;
  void size_at_most(Argument argument, int dim, std::int64_t limit, const char* what) const;
  void shape_is(Argument argument, Sizes shape) const;

  // The same shape, type and device.
  void alike(Argument argument, Argument reference) const;
  // `grad` can be the gradient of a result of this shape that was computed from `reference`.
  void gradient(TensorOf<F> grad, Sizes shape, Argument reference) const;

  int in_range(const char* name, std::int64_t value, std::int64_t low, std::int64_t high) const;
  void in_range(const char* name, Pair pair, std::int64_t low, std::int64_t high) const;

 private:
  const char* op_;
};

extern template class Checks<Views>;

}  // namespace percept::ops
