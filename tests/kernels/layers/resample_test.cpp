#include "ops/layers/resample.h"

#include <gtest/gtest.h>

#include "tests/support/array.h"
#include "tests/support/buffer.h"

namespace percept::test {
namespace {

// Random taps, some of which are outside an axis of `size`.
struct Table {
  Table(std::int64_t places, std::int64_t taps, std::int64_t size, unsigned seed)
      : shape{places, taps},
        indices(uniform<std::int32_t>(places * taps, seed, -2, static_cast<double>(size) + 1)),
        weights(uniform(places * taps, seed + 1)),
        matrix({places, size}) {
    const std::vector index = indices.read();
    const std::vector weight = weights.read();
    for (std::int64_t i = 0; i < places * taps; ++i) {
      if (index[i] >= 0 && index[i] < size) matrix(i / taps, index[i]) += weight[i];
    }
  }

  ops::Shape<2> shape;
  Buffer<std::int32_t> indices;
  Buffer<float> weights;
  Array matrix;
};

void check(std::int64_t channels, int taps, DType dtype, DType out_dtype, Layout layout,
           Layout out_layout) {
  const Shape shape{2, channels, 5, 6}, out_shape{2, channels, 7, 19};
  const Table rows(out_shape[2], taps, shape[2], 1), columns(out_shape[3], 9 - taps, shape[3], 3);
  const Array x = Array::random(shape, dtype, 5);
  Array expected(out_shape);
  for_each_index(out_shape, [&](const Shape& at) {
    for (int i = 0; i < shape[2]; ++i) {
      for (int j = 0; j < shape[3]; ++j) {
        expected(at[0], at[1], at[2], at[3]) +=
            rows.matrix(at[2], i) * columns.matrix(at[3], j) * x(at[0], at[1], i, j);
      }
    }
  });
  const DeviceArray input(x, dtype, layout), out(out_shape, out_dtype, out_layout);
  TestContext context;
  ops::resample::run(context, input.view<4>(), ops::contiguous(rows.indices.data(), rows.shape),
                     ops::contiguous(rows.weights.data(), rows.shape),
                     ops::contiguous(columns.indices.data(), columns.shape),
                     ops::contiguous(columns.weights.data(), columns.shape), out.view<4>());
  EXPECT_STREQ(context.served_by, expected_kernel());
  EXPECT_TRUE(is_close(out.read(), expected, out_dtype));
}

TEST(Resample, MatchesTwoMatrixProducts) {
  constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped};
  int turn = 0;
  for (const int channels : {1, 3, 16, 21}) {
    for (const Layout layout : kLayouts) {
      for (const Layout out_layout : kLayouts) {
        SCOPED_TRACE(++turn);
        for (const DType dtype : kTypes)
          check(channels, 1 + turn % 8, dtype, kTypes[turn / 2 % 3], layout, out_layout);
      }
    }
  }
}

}  // namespace
}  // namespace percept::test
