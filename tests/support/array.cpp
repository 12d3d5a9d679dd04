#include "tests/support/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>

#include "tests/support/backend.h"

namespace percept::test {
namespace {

// A 16-bit floating-point format.
struct Format {
  int fraction_bits, bias;

  explicit Format(DType dtype)
      : fraction_bits(dtype == DType::kFloat16 ? 10 : 7),
        bias(dtype == DType::kFloat16 ? 15 : 127) {}

  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  double decode(std::uint16_t bits) const {
    const int magnitude = bits & 0x7fff, exponent = std::max(magnitude >> fraction_bits, 1);
    const double sign = bits == magnitude ? 1 : -1;
    if (magnitude >= infinity()) return magnitude == infinity() ? sign * INFINITY : NAN;
    const int significand = magnitude - ((exponent - 1) << fraction_bits);
    return sign * std::ldexp(significand, exponent - bias - fraction_bits);
  }

  std::uint16_t encode(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const int exponent = std::clamp(std::ilogb(value), 1 - bias, bias);
    const double significand =
        std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    const double magnitude = significand + ((exponent + bias - 1) << fraction_bits);
    return static_cast<int>(std::min<double>(magnitude, infinity())) | std::signbit(value) << 15;
  }
};

template <class T>
T read_as(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

double decode(DType dtype, const char* bytes) {
  if (dtype == DType::kFloat64) return read_as<double>(bytes);
  if (dtype == DType::kFloat32) return read_as<float>(bytes);
  return Format(dtype).decode(read_as<std::uint16_t>(bytes));
}

void encode(DType dtype, double value, char* bytes) {
  const auto write = [&](auto typed) { std::memcpy(bytes, &typed, sizeof typed); };
  if (dtype == DType::kFloat64) return write(value);
  if (dtype == DType::kFloat32) return write(static_cast<float>(value));
  if (dtype == DType::kInt32) return write(static_cast<std::int32_t>(value));
  if (dtype == DType::kInt64) return write(static_cast<std::int64_t>(value));
  write(Format(dtype).encode(value));
}

double tolerance(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 2e-3;
    case DType::kBFloat16:
      return 1e-2;
    case DType::kFloat32:
      return 1e-5;
    default:
      return 1e-12;
  }
}

}  // namespace

double rounded_to(DType dtype, double value) {
  char bytes[8];
  encode(dtype, value, bytes);
  return decode(dtype, bytes);
}

Array::Array(Shape shape)
    : shape_(std::move(shape)),
      values_(std::reduce(shape_.begin(), shape_.end(), std::int64_t{1}, std::multiplies{})) {}

Array Array::random(Shape shape, DType dtype, unsigned seed) {
  Array array(std::move(shape));
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  for (double& value : array.values_) value = rounded_to(dtype, normal(generator));
  return array;
}

DeviceArray::DeviceArray(Shape shape, DType dtype, Layout layout)
    : shape_(std::move(shape)), strides_(shape_.size()), dtype_(dtype) {
  std::vector<int> order(shape_.size());  // innermost first
  std::iota(order.rbegin(), order.rend(), 0);
  if (layout == Layout::kChannelsLast) std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  const int gap = layout == Layout::kGapped ? 1 : 0;
  std::int64_t stride = 1 + gap;
  for (const int dim : order) {
    strides_[dim] = stride;
    stride = stride * shape_[dim] + gap;
  }
  first_ = gap;
  bytes_ = stride * element_size(dtype);
  memory_ = allocate_on_device(bytes_);
  copy_bytes(memory_.get(), std::vector<char>(bytes_, -1).data(), bytes_);
}

DeviceArray::DeviceArray(const Array& values, DType dtype, Layout layout)
    : DeviceArray(values.shape(), dtype, layout) {
  std::vector<char> bytes(bytes_, -1);
  std::int64_t flat = 0;
  for (const double value : values.values()) encode(dtype, value, &bytes[byte_offset(flat++)]);
  copy_bytes(memory_.get(), bytes.data(), bytes_);
}

Array DeviceArray::read() const {
  std::vector<char> bytes(bytes_);
  copy_bytes(bytes.data(), memory_.get(), bytes_);
  Array array(shape_);
  std::int64_t flat = 0;
  for (double& value : array.values()) value = decode(dtype_, &bytes[byte_offset(flat++)]);
  return array;
}

std::int64_t DeviceArray::byte_offset(std::int64_t flat) const {
  std::int64_t offset = first_;
  for (auto dim = shape_.size(); dim-- > 0; flat /= shape_[dim]) {
    offset += flat % shape_[dim] * strides_[dim];
  }
  return offset * element_size(dtype_);
}

testing::AssertionResult is_close(const Array& actual, const Array& expected, DType dtype) {
  if (actual.shape() != expected.shape()) return testing::AssertionFailure() << "shapes differ";
  double error = 0, norm = 0;
  for (std::size_t i = 0; i < actual.values().size(); ++i) {
    const double a = actual.values()[i], e = expected.values()[i];
    if (std::isnan(a) != std::isnan(e)) {
      return testing::AssertionFailure() << "element " << i << " is " << a << ", not " << e;
    }
    if (std::isnan(e)) continue;
    error += (a - e) * (a - e);
    norm += e * e;
  }
  if (std::sqrt(error) <= tolerance(dtype) * std::sqrt(norm)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "relative error " << std::sqrt(error / norm);
}

}  // namespace percept::test
