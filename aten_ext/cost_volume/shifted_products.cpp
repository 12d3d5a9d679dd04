#include "aten_ext/cost_volume/shifted_products.h"

#include "aten_ext/bridge.h"
#include "aten_ext/cost_volume/feature_maps.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/cost_volume/shifted_products.h"

namespace percept::aten {
namespace {

using at::IntArrayRef;
using at::Tensor;

// A call's arguments, checked.
class ShiftedProblem {
 public:
  ShiftedProblem(const Tensor& f1, const Tensor& f2, IntArrayRef first, IntArrayRef step,
                 IntArrayRef count)
      : f1_(f1) {
    constexpr std::int64_t kReach = dispatch::kMaxShifts * dispatch::kMaxDilation / 2;
    check_feature_pair(check, {"f1", f1}, {"f2", f2});
    first_ = check.pair("first", first, -kReach, kReach);
    step_ = check.pair("step", step, -dispatch::kMaxDilation, dispatch::kMaxDilation);
    count_ = check.pair("count", count, 1, dispatch::kMaxShifts);
    check.that(step_[0] != 0 && step_[1] != 0, "step must not be 0, got ", step);
  }

  const Checks check{"_shifted_products"};

  c10::SymDimVector shape() const {
    return {f1_.sym_size(0), count_[0], count_[1], f1_.sym_size(2), f1_.sym_size(3)};
  }

  // Kernels take ascending shifts, so descending ones reach them through a reversed volume.
  dispatch::Shifts shifts() const { return {ascending(0), ascending(1)}; }
  dispatch::View<5> view_of_volume(const Tensor& volume) const {
    dispatch::View<5> view = view_of<5>(volume);
    for (const int axis : {0, 1}) view = step_[axis] < 0 ? view.reversed(1 + axis) : view;
    return view;
  }

  double factor(double scale, bool mean) const {
    return mean ? scale / static_cast<double>(f1_.size(1)) : scale;
  }

 private:
  dispatch::ShiftAxis ascending(int axis) const {
    const int last = first_[axis] + (count_[axis] - 1) * step_[axis];
    return {std::min(first_[axis], last), count_[axis] > 1 ? std::abs(step_[axis]) : 1,
            count_[axis]};
  }

  const Tensor& f1_;
  std::array<int, 2> first_{}, step_{}, count_{};
};

Tensor shifted_forward(const Tensor& f1, const Tensor& f2, IntArrayRef first, IntArrayRef step,
                       IntArrayRef count, double scale, bool mean) {
  const ShiftedProblem problem(f1, f2, first, step, count);
  Tensor out = empty_result(problem.shape(), f1.options());
  if (out.is_meta()) return out;
  if (f1.numel() == 0) return out.zero_();
  run(dispatch::shifted_products_stub, f1,
      {view_of<4>(with_dense_rows(f1)), view_of<4>(with_dense_rows(f2)), problem.shifts(),
       problem.factor(scale, mean), problem.view_of_volume(out)});
  return out;
}

// Returns the gradients that are wanted, of f1 and f2.
std::vector<Tensor> shifted_backward(const Tensor& grad, const Tensor& f1, const Tensor& f2,
                                     IntArrayRef first, IntArrayRef step, IntArrayRef count,
                                     double scale, bool mean, std::array<bool, 2> wanted) {
  const ShiftedProblem problem(f1, f2, first, step, count);
  problem.check.gradient(grad, problem.shape(), {"f1", f1});
  std::vector<Tensor> grads;
  for (const bool is_wanted : wanted) {
    if (is_wanted) grads.push_back(empty_result(f1.sym_sizes(), f1.options()));
  }
  if (grads.empty() || f1.is_meta() || f1.numel() == 0) return grads;
  run(dispatch::shifted_products_backward_stub, f1,
      {view_of<4>(with_dense_rows(f1)), view_of<4>(with_dense_rows(f2)), problem.shifts(),
       problem.factor(scale, mean), problem.view_of_volume(with_dense_rows(grad)),
       view_of<4>(wanted[0] ? grads.front() : Tensor()),
       view_of<4>(wanted[1] ? grads.back() : Tensor())});
  return grads;
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "_shifted_products(Tensor f1, Tensor f2, int[2] first, int[2] step, int[2] count, "
           "float scale, bool mean) -> Tensor")
      .kernel<shifted_forward>()
      .gradient({.subject = "correlation or groupwise_cost_volume",
                 .backward = "_shifted_products_backward",
                 .of = {"f1", "f2"},
                 .linear_in = {{"f1"}, {"f2"}}})
      .batch_first();

  Operator(
      m,
      "_shifted_products_backward(Tensor grad, Tensor f1, Tensor f2, int[2] first, int[2] step, "
      "int[2] count, float scale, bool mean, bool[2] wanted) -> Tensor[]")
      .kernel<shifted_backward>()
      .batch_first();
}

}  // namespace

Tensor shifted_products(const Tensor& f1, const Tensor& f2, IntArrayRef first, IntArrayRef step,
                        IntArrayRef count, double scale, bool mean) {
  static const auto op = find_operator<decltype(shifted_forward)>("percept::_shifted_products");
  return op.call(f1, f2, first, step, count, scale, mean);
}

}  // namespace percept::aten
