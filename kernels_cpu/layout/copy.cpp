// Copies on the CPU. A task passes one tile of the last two dimensions through a buffer, so that
// each type is read in one place and written in one. Floats of up to 32 bits move by vectors, and
// are transposed in registers.
#include "kernels_common/layout/copy.h"

#include <algorithm>

#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::ceil_div;
using dispatch::copy_stub;
using dispatch::CopyArgs;
using dispatch::DType;

// A transposed tile reads 1 KB of each row, which is enough for the hardware to prefetch.
constexpr int kTileElements = 8192, kTransposedColumns = 32;
constexpr int kWidth = kLanes<float>;
// A shorter dimension, such as an image's channels, is not worth a row or a transposition.
constexpr int kShortest = 8;

// One side of a tile.
struct Side {
  void* data;
  DType dtype;
  std::int64_t row_stride, stride;
};

struct Tile {
  Side source, target;
  int rows, columns;
};

// Every operator links this file, so it is kept small. `row` has room for whole vectors.
[[gnu::noinline]] void read_row(const Side& side, std::int64_t first, int count, float* row) {
  with_stored<float>(side.dtype, [&]<class Stored>(Stored) {
    const Stored* source = static_cast<const Stored*>(side.data) + first;
    int i = 0;
    for (; side.stride == 1 && i + kWidth <= count; i += kWidth) store(row + i, load(source + i));
    for (; i < count; i += kWidth) {
      Stored lanes[kWidth] = {};
      const int ragged = std::min(kWidth, count - i);
#pragma GCC unroll 1
      for (int k = 0; k < ragged; ++k) lanes[k] = source[(i + k) * side.stride];
      store(row + i, load(lanes));
    }
  });
}

[[gnu::noinline]] void write_row(const Side& side, std::int64_t first, int count,
                                 const float* row) {
  with_stored<float>(side.dtype, [&]<class Stored>(Stored) {
    Stored* target = static_cast<Stored*>(side.data) + first;
    int i = 0;
    for (; side.stride == 1 && i + kWidth <= count; i += kWidth) store(target + i, load(row + i));
    for (; i < count; i += kWidth) {
      Stored lanes[kWidth];
      store(lanes, load(row + i));
      const int ragged = std::min(kWidth, count - i);
#pragma GCC unroll 1
      for (int k = 0; k < ragged; ++k) target[(i + k) * side.stride] = lanes[k];
    }
  });
}

void copy_by_vectors(const Tile& tile, bool transposes) {
  alignas(kCacheLine) float buffer[kTileElements];
  if (transposes) {
    constexpr int kRows = kTileElements / kTransposedColumns;
    alignas(kCacheLine) float columns[kWidth][kRows];
    const Side turned{tile.source.data, tile.source.dtype, 0, 1};
    for (int left = 0; left < tile.columns; left += kWidth) {
      for (int i = 0; i < kWidth; ++i) {
        const int column = std::min(left + i, tile.columns - 1);
        read_row(turned, column * tile.source.stride, tile.rows, columns[i]);
      }
      for (int top = 0; top < tile.rows; top += kWidth) {
        Vec<float> block[kWidth];
        unroll<kWidth>([&](auto i) { block[i] = load(columns[i] + top); });
        transpose(block);
        unroll<kWidth>(
            [&](auto i) { store(buffer + (top + i) * kTransposedColumns + left, block[i]); });
      }
    }
  }
  for (int y = 0; y < tile.rows; ++y) {
    if (!transposes) read_row(tile.source, y * tile.source.row_stride, tile.columns, buffer);
    write_row(tile.target, y * tile.target.row_stride, tile.columns,
              buffer + (transposes ? y * kTransposedColumns : 0));
  }
}

// Calls body(element, i) for `count` elements of type T.
template <class T, class Body>
PERCEPT_INLINE void for_each_of(const Side& side, std::int64_t first, int count, const Body& body) {
  T* element = static_cast<T*>(side.data) + first;
  for (int i = 0; i < count; ++i, element = stepped(element, side.stride)) body(*element, i);
}

// For integers, float64 and fills.
void copy_by_elements(const Tile& tile, int fill) {
  constexpr int kPiece = 256;
  const Side &source = tile.source, &target = tile.target;
  std::int64_t wholes[kPiece];
  double reals[kPiece];
  float floats[kPiece] = {};
  const Side staged{floats, DType::kFloat32, 0, 1};
  std::fill_n(wholes, kPiece, fill), std::fill_n(reals, kPiece, fill);
  for (int y = 0; y < tile.rows; ++y) {
    for (int x = 0; x < tile.columns; x += kPiece) {
      const int count = std::min(kPiece, tile.columns - x);
      const std::int64_t from = y * source.row_stride + x * source.stride;
      const std::int64_t to = y * target.row_stride + x * target.stride;
      if (source.data != nullptr && !is_floating(source.dtype)) {
        with_integer(source.dtype, [&]<class T>(T) {
          for_each_of<T>(source, from, count, [&](T value, int i) {
            reals[i] = static_cast<double>(wholes[i] = +value);
          });
        });
      } else if (source.data != nullptr && source.dtype == DType::kFloat64) {
        for_each_of<double>(source, from, count, [&](double value, int i) { reals[i] = value; });
      } else if (source.data != nullptr) {
        read_row(source, from, count, floats);
        for_each_of<float>(staged, 0, count, [&](float value, int i) { reals[i] = value; });
      }
      if (!is_floating(target.dtype)) {
        with_integer(target.dtype, [&]<class T>(T) {
          for_each_of<T>(target, to, count,
                         [&](T& value, int i) { value = dispatch::saturated<T>(wholes[i]); });
        });
      } else if (target.dtype == DType::kFloat64) {
        for_each_of<double>(target, to, count, [&](double& value, int i) { value = reals[i]; });
      } else {
        for_each_of<float>(staged, 0, count,
                           [&](float& value, int i) { value = static_cast<float>(reals[i]); });
        write_row(target, to, count, floats);
      }
    }
  }
}

void copy(const CopyArgs& given, dispatch::Context& context) {
  CopyArgs args = given;
  const auto& size = args.target.size;
  if (size[5] < kShortest && size[4] >= kWidth) {
    for (auto* view : {&args.source, &args.target})
      std::swap(view->size[4], view->size[5]), std::swap(view->stride[4], view->stride[5]);
  }
  const bool is_short = size[4] < kShortest, transposes = args.transposes() && !is_short;
  const auto most_columns =
      static_cast<int>(transposes ? kTransposedColumns
                                  : std::min(size[5], kTileElements / (is_short ? size[4] : 1)));
  const int most_rows = kTileElements / most_columns;
  const std::int64_t across = ceil_div(size[5], most_columns), down = ceil_div(size[4], most_rows);
  const bool by_vectors =
      args.source && std::max(args.source.dtype, args.target.dtype) <= DType::kFloat32;
  const std::int64_t planes = args.target.numel() / (size[4] * size[5]);
  Tasks(context, planes * down * across, kTileElements).run([&](std::int64_t task, int) {
    const std::int64_t left = task % across * most_columns, top = task / across % down * most_rows;
    const auto side_of = [&](const dispatch::View<6>& view) {
      std::int64_t offset = top * view.stride[4] + left * view.stride[5],
                   rest = task / across / down;
      for (int dim = 3; rest != 0; rest /= size[dim--])
        offset += rest % size[dim] * view.stride[dim];
      return Side{view ? view.at<char>() + offset * element_size(view.dtype) : nullptr, view.dtype,
                  view.stride[4], view.stride[5]};
    };
    const Tile tile{side_of(args.source), side_of(args.target),
                    static_cast<int>(std::min<std::int64_t>(most_rows, size[4] - top)),
                    static_cast<int>(std::min<std::int64_t>(most_columns, size[5] - left))};
    by_vectors ? copy_by_vectors(tile, transposes) : copy_by_elements(tile, args.fill);
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(copy_stub, copy);

}  // namespace percept::cpu
