#include "runtimes/table/tensor.h"

#include "ops/checks_impl.h"

namespace percept::runtimes {
namespace {

std::vector<std::int64_t> strides_of(const Tensor& tensor) {
  if (!tensor.strides.empty()) return tensor.strides;
  std::vector<std::int64_t> strides(tensor.sizes.size());
  std::uint64_t stride = 1;  // a model may declare sizes that no memory could hold
  for (std::size_t dim = strides.size(); dim-- > 0;) {
    strides[dim] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::int64_t>(tensor.sizes[dim].known().value_or(1), 1);
  }
  return strides;
}

}  // namespace

Tensor Tensor::with_channels_first() const {
  if (sizes.size() != 4) return *this;
  const auto moved = [](const auto& all) { return std::vector{all[0], all[3], all[1], all[2]}; };
  return {type, moved(sizes), moved(strides_of(*this)), data, device};
}

ops::DType Tensor::dtype() const { return Tensors::dtype(*this).value_or(ops::DType::kUInt8); }

Tensor::operator ops::AnyView() const {
  ops::AnyView view;
  if (!Tensors::is_given(*this)) return view;
  view.data = data;
  view.dtype = dtype();
  view.rank = static_cast<int>(sizes.size());
  std::ranges::fill(view.size, 1);
  std::ranges::transform(sizes, view.size, &Size::value);
  std::ranges::copy(strides_of(*this), view.stride);
  return view;
}

std::optional<ops::DType> Tensors::dtype(const Tensor& x) {
  for (int code = 0; code <= static_cast<int>(ops::DType::kInt64); ++code) {
    if (x.type == ops::name_of(static_cast<ops::DType>(code))) return static_cast<ops::DType>(code);
  }
  return std::nullopt;
}

}  // namespace percept::runtimes

template class percept::ops::Checks<percept::runtimes::Tensors>;
