#include "aten_ext/checks.h"

#include <algorithm>

namespace percept::aten {
namespace {

// Unlike ==, this can leave a symbolic comparison to a check at run time.
bool equal(const c10::SymInt& a, const c10::SymInt& b) {
  return a.sym_eq(b).expect_true(__FILE__, __LINE__);
}

bool same_shape(c10::SymIntArrayRef a, c10::SymIntArrayRef b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), equal);
}

}  // namespace

void Checks::rank(Named argument, std::int64_t expected, const char* layout) const {
  that(argument.tensor.defined(), argument.name, " must be ", layout, ", got an undefined tensor");
  that(argument.tensor.dim() == expected, argument.name, " must be ", layout, ", got shape ",
       argument.tensor.sym_sizes());
}

void Checks::floating(Named argument) const {
  const at::ScalarType type = argument.tensor.scalar_type();
  that(type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16,
       argument.name, " must be float32, float64, float16 or bfloat16, got ", type);
}

void Checks::integral(Named argument) const {
  const at::ScalarType type = argument.tensor.scalar_type();
  that(type == at::kInt || type == at::kLong || type == at::kShort || type == at::kChar ||
           type == at::kByte,
       argument.name, " must be int8, uint8, int16, int32 or int64, got ", type);
}

void Checks::same_dtype(Named argument, Named reference) const {
  that(argument.tensor.scalar_type() == reference.tensor.scalar_type(), argument.name,
       " must have the dtype of ", reference.name, " (", reference.tensor.scalar_type(), "), got ",
       argument.tensor.scalar_type());
}

void Checks::same_device(Named argument, Named reference) const {
  that(argument.tensor.device() == reference.tensor.device(), argument.name,
       " must be on the device of ", reference.name, " (", reference.tensor.device(), "), got ",
       argument.tensor.device());
}

void Checks::same_size(Named argument, Named reference, std::int64_t dim, const char* what) const {
  const c10::SymInt expected = reference.tensor.sym_size(dim);
  that(equal(argument.tensor.sym_size(dim), expected), argument.name, " must have the ", what,
       " of ", reference.name, " (", expected, "), got shape ", argument.tensor.sym_sizes());
}

void Checks::size_is(Named argument, std::int64_t dim, const c10::SymInt& expected,
                     const char* what) const {
  that(equal(argument.tensor.sym_size(dim), expected), argument.name, " must have ", what, " (",
       expected, "), got shape ", argument.tensor.sym_sizes());
}

void Checks::size_at_most(Named argument, std::int64_t dim, std::int64_t limit,
                          const char* what) const {
  // A symbolic size is left to the real call: a guard would narrow an exported model's range.
  const auto size = argument.tensor.sym_size(dim).maybe_as_int();
  that(size.value_or(0) <= limit, "the ", what, " of ", argument.name, " must be at most ", limit,
       ", got shape ", argument.tensor.sym_sizes());
}

void Checks::alike(Named argument, Named reference) const {
  same_dtype(argument, reference);
  same_device(argument, reference);
  that(same_shape(argument.tensor.sym_sizes(), reference.tensor.sym_sizes()), argument.name,
       " must have the shape of ", reference.name, " (", reference.tensor.sym_sizes(), "), got ",
       argument.tensor.sym_sizes());
}

void Checks::gradient(const at::Tensor& grad, c10::SymIntArrayRef shape, Named reference) const {
  same_dtype({"grad", grad}, reference);
  same_device({"grad", grad}, reference);
  that(same_shape(grad.sym_sizes(), shape), "grad must have shape ", shape, ", got ",
       grad.sym_sizes());
}

int Checks::in_range(const char* name, std::int64_t value, std::int64_t low,
                     std::int64_t high) const {
  that(low <= value && value <= high, name, " must be from ", low, " to ", high, ", got ", value);
  return static_cast<int>(value);
}

std::array<int, 2> Checks::pair(const char* name, at::IntArrayRef values, std::int64_t low,
                                std::int64_t high) const {
  that(values.size() == 1 || values.size() == 2, name,
       " must be an int or (vertical, horizontal), got ", values);
  return {in_range(name, values.front(), low, high), in_range(name, values.back(), low, high)};
}

}  // namespace percept::aten
