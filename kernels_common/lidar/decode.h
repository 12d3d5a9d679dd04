// The best cells of CenterPoint's heat maps, as boxes.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "dispatch/stub.h"
#include "dispatch/view.h"

namespace percept::dispatch {

inline constexpr int kMaxTopK = 1 << 16;

struct DecodeArgs {
  const float* heatmap;  // [batch, candidates], each a class and a cell
  std::int64_t batch;
  int candidates, top_k;
  View<4> logits;                                    // the heat map as it was given
  View<4> offset, height, dims, rotation, velocity;  // each of any type; the last may be absent
  double cell_size[2], origin[2];                    // (x, y)
  View<1> boxes, scores;                             // contiguous and flattened
  std::int64_t* labels;
  int length_channel = 0, sine_channel = 0;  // 0 or 1; the width and the cosine have the other
  bool is_clockwise_from_minus_y = false;    // the heading of the heads
  bool has_variance = false;
  bool is_gated = false;  // NaN in `heatmap` then marks what is no candidate

  // Larger for a better candidate, and never the same for two. NaN is worst.
  PERCEPT_HOST_DEVICE static std::uint64_t rank_of(float logit, int index) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &logit, sizeof bits);
    const std::uint32_t ordered = logit != logit ? 0 : logit < 0 ? ~bits : bits | 1U << 31;
    return std::uint64_t{ordered} << 32 | ~static_cast<std::uint32_t>(index);
  }

  // read(view, index) and write(view, index, value) convert from and to double, in which
  // the backends' exp and atan2 round to the same float. Only the best few cells come here.
  template <class Read, class Write>
  PERCEPT_HOST_DEVICE void decode(std::int64_t item, int place, std::uint64_t rank,
                                  const Read& read, const Write& write) const {
    const auto index = ~static_cast<std::uint32_t>(rank);
    const auto rows = static_cast<std::uint32_t>(logits.size[2]),
               columns = static_cast<std::uint32_t>(logits.size[3]);
    const std::int64_t label = index / columns / rows, y = index / columns % rows,
                       x = index % columns;
    const auto at = [&](const View<4>& head, std::int64_t channel) -> double {
      return read(View<1>{head.data, head.dtype, {0}, {1}},
                  item * head.stride[0] + channel * head.stride[1] + y * head.stride[2] +
                      x * head.stride[3]);
    };
    const int fields = velocity ? 9 : 7, width = has_variance ? 2 * fields : fields;
    const std::int64_t row = item * top_k + place, box = row * width;
    if (is_gated && rank >> 32 == 0) {
      for (int i = 0; i < width; ++i) write(boxes, box + i, 0);
      write(scores, row, 0), labels[row] = -1;
      return;
    }
    const int sides[] = {length_channel, 1 - length_channel, 2};
    const double sine = at(rotation, sine_channel), cosine = at(rotation, 1 - sine_channel);
    const double angle = std::atan2(sine, cosine);
    write(boxes, box, (static_cast<double>(x) + at(offset, 0)) * cell_size[0] + origin[0]);
    write(boxes, box + 1, (static_cast<double>(y) + at(offset, 1)) * cell_size[1] + origin[1]);
    write(boxes, box + 2, at(height, 0));
    for (int i = 0; i < 3; ++i) write(boxes, box + 3 + i, std::exp(at(dims, sides[i])));
    write(boxes, box + 6, is_clockwise_from_minus_y ? -angle - M_PI_2 : angle);
    for (int i = 0; velocity && i < 2; ++i) write(boxes, box + 7 + i, at(velocity, i));
    if (has_variance) {  // the heads hold logarithms
      const std::int64_t spread = box + fields;
      const double norm = sine * sine + cosine * cosine;
      for (int i = 0; i < 2; ++i)
        write(boxes, spread + i, cell_size[i] * std::exp(at(offset, 2 + i)));
      write(boxes, spread + 2, std::exp(at(height, 1)));
      for (int i = 0; i < 3; ++i) write(boxes, spread + 3 + i, std::exp(at(dims, 3 + sides[i])));
      write(boxes, spread + 6,
            (cosine * cosine * std::exp(at(rotation, 2 + sine_channel)) +
             sine * sine * std::exp(at(rotation, 3 - sine_channel))) /
                (norm * norm));
      for (int i = 0; velocity && i < 2; ++i)
        write(boxes, spread + 7 + i, std::exp(at(velocity, 2 + i)));
    }
    write(scores, row, 1 / (1 + std::exp(-at(logits, label))));
    labels[row] = label;
  }
};

PERCEPT_DECLARE_STUB(decode_stub, DecodeArgs);

}  // namespace percept::dispatch
