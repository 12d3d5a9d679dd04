// Moves a block of rows and columns, of any strides and type, to and from packed floats.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels_cpu/storage.h"

namespace percept::cpu {

struct Block {
  void* data;
  dispatch::DType dtype;
  std::int64_t rows, columns, row_stride, stride;

  // Whether it can be used as it is, by whole vectors.
  bool has_float_vectors() const {
    return dtype == dispatch::DType::kFloat32 && stride == 1 && columns % kLanes<float> == 0;
  }
};

// Calls body(i) for vectors that cover [0, count), which is at least one. The last two may overlap.
template <class Body>
PERCEPT_INLINE void cover_with_vectors(std::int64_t count, const Body& body) {
  const std::int64_t last = count - kLanes<float>;
  for (std::int64_t i = 0; i < last; i += kLanes<float>) body(i);
  body(last);
}

namespace detail {

// Rows that follow one another become one.
inline Block joined(Block block) {
  if (block.columns == 1) block.stride = block.row_stride;
  if (block.row_stride == block.columns * block.stride) block.columns *= block.rows, block.rows = 1;
  return block;
}

// Calls body(element, place among the packed ones). Short rows are walked down their columns.
template <class Stored, class Body>
PERCEPT_INLINE void for_each_element(const Block& block, const Body& body) {
  const auto walk = [&](std::int64_t lines, std::int64_t line_stride, std::int64_t line_pitch,
                        std::int64_t count, std::int64_t stride, std::int64_t pitch) {
    for (std::int64_t line = 0; line < lines; ++line) {
      Stored* element = static_cast<Stored*>(block.data) + line * line_stride;
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < count; ++i, element = stepped(element, stride))
        body(*element, line * line_pitch + i * pitch);
    }
  };
  if (block.columns <= block.rows) {
    walk(block.columns, block.stride, 1, block.rows, block.row_stride, block.columns);
  } else {
    walk(block.rows, block.row_stride, block.columns, block.columns, block.stride, 1);
  }
}

}  // namespace detail

// `packed` and `spare` each have room for the block as floats, rounded up to whole vectors.
[[gnu::noinline]] inline void read_block(const Block& source, float* packed, void* spare) {
  const Block block = detail::joined(source);
  with_stored<float>(block.dtype, [&]<class Stored>(Stored) {
    if (block.stride <= 1 && block.columns >= kLanes<float>) {
      for (std::int64_t y = 0; y < block.rows; ++y) {
        const Stored* from = static_cast<const Stored*>(block.data) + y * block.row_stride;
        float* to = packed + y * block.columns;
        if (block.stride == 1) {
          cover_with_vectors(block.columns, [=](std::int64_t i) { store(to + i, load(from + i)); });
        } else {
          const Vec<float> value = load(from, kLanes<float>, 0);
          cover_with_vectors(block.columns, [=](std::int64_t i) { store(to + i, value); });
        }
      }
      return;
    }
    if (block.row_stride == 0 && block.rows > 1) {  // as for a bias of few channels
      read_block({block.data, block.dtype, 1, block.columns, 0, block.stride}, packed, spare);
      const std::int64_t count = block.rows * block.columns;
      for (std::int64_t done = block.columns; done < count; done *= 2)
        std::copy_n(packed, std::min(done, count - done), packed + done);
      return;
    }
    constexpr bool kConverts = !std::is_same_v<Stored, float>;
    auto* gathered = static_cast<Stored*>(kConverts ? spare : packed);
    detail::for_each_element<Stored>(block,
                                     [=](Stored value, std::int64_t i) { gathered[i] = value; });
    for (std::int64_t i = 0; kConverts && i < block.rows * block.columns; i += kLanes<float>)
      store(packed + i, load(gathered + i));
  });
}

[[gnu::noinline]] inline void write_block(const Block& target, const float* packed, void* spare) {
  const Block block = detail::joined(target);
  with_stored<float>(block.dtype, [&]<class Stored>(Stored) {
    if (block.stride == 1 && block.columns >= kLanes<float>) {
      for (std::int64_t y = 0; y < block.rows; ++y) {
        const float* from = packed + y * block.columns;
        Stored* to = static_cast<Stored*>(block.data) + y * block.row_stride;
        cover_with_vectors(block.columns, [=](std::int64_t i) { store(to + i, load(from + i)); });
      }
      return;
    }
    auto* rounded = static_cast<Stored*>(spare);
    for (std::int64_t i = 0; i < block.rows * block.columns; i += kLanes<float>)
      store(rounded + i, load(packed + i));
    detail::for_each_element<Stored>(block,
                                     [=](Stored& value, std::int64_t i) { value = rounded[i]; });
  });
}

// Rows of floats: a block where it lies, or a packed copy of it.
struct FloatRows {
  float* data;
  std::int64_t pitch;

  static FloatRows of(const Block& block, float* packed, void* spare) {
    if (block.has_float_vectors()) return {static_cast<float*>(block.data), block.row_stride};
    read_block(block, packed, spare);
    return {packed, block.columns};
  }

  float* operator[](std::int64_t row) const { return data + row * pitch; }
};

}  // namespace percept::cpu
