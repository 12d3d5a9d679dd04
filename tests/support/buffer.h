// Plain device memory, for the kernels that take pointers.
#pragma once

#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "tests/support/backend.h"

namespace percept::test {

template <class T>
class Buffer {
 public:
  explicit Buffer(const std::vector<T>& values)
      : size_(values.size()), memory_(allocate_on_device(size_ * sizeof(T))) {
    copy_bytes(data(), values.data(), size_ * sizeof(T));
  }
  // Every bit is set: NaN or -1, until a kernel writes it.
  explicit Buffer(std::int64_t size) : Buffer(poisoned(size)) {}

  T* data() const { return static_cast<T*>(memory_.get()); }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    copy_bytes(values.data(), data(), size_ * sizeof(T));
    return values;
  }

 private:
  static std::vector<T> poisoned(std::int64_t size) {
    std::vector<T> values(size);
    if (size > 0) std::memset(static_cast<void*>(values.data()), 0xff, size * sizeof(T));
    return values;
  }

  std::size_t size_;
  std::shared_ptr<void> memory_;
};

// From `low` to before `high`; integers are rounded down.
template <class T = float>
std::vector<T> uniform(std::int64_t size, unsigned seed, double low = 0, double high = 1) {
  std::mt19937 random(seed);
  std::vector<T> values(size);
  for (T& value : values) value = static_cast<T>(std::uniform_real_distribution(low, high)(random));
  return values;
}

}  // namespace percept::test
