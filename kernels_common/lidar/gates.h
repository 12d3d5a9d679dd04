// Which of a heat map's classes and cells are candidates for boxes. each_item runs it.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels_common/lidar/boxes.h"

namespace percept::dispatch {

// Copies a heat map with NaN for the candidates that fail a gate. An item is a cell. The bars are
// logits and squares, so that no backend's exp or sqrt decides, and the squares are in double so
// that fusing them with their sum does not either.
struct GatesArgs {
  static constexpr int kMostClasses = 32, kMostBins = 8, kCost = 64;

  View<4> logits, offset, rotation;
  double cell_size[2], origin[2];
  bool one_class;
  int bins;  // 0 without thresholds
  double bin_ends[kMostBins];
  float least_logits[kMostBins * kMostClasses];
  bool has_least_norms;
  double least_norms[kMostClasses];
  float* out;

  PERCEPT_HOST_DEVICE std::int64_t count() const {
    return logits.size[0] * logits.size[2] * logits.size[3];
  }

  template <class Read>
  PERCEPT_HOST_DEVICE void operator()(std::int64_t index, const Read& read) const {
    const std::int64_t classes = logits.size[1], cells = logits.size[2] * logits.size[3];
    const std::int64_t item = index / cells, cell = index - item * cells;
    const std::int64_t row = cell / logits.size[3], column = cell - row * logits.size[3];
    const auto at = [&](const View<4>& head, std::int64_t channel) {
      return element(head, read, item, channel, row, column);
    };
    int bin = 0;
    if (bins > 0 && bin_ends[0] < HUGE_VAL) {
      const double x = (static_cast<double>(column) + at(offset, 0)) * cell_size[0] + origin[0];
      const double y = (static_cast<double>(row) + at(offset, 1)) * cell_size[1] + origin[1];
      while (bin < bins && !(x * x + y * y < bin_ends[bin])) ++bin;
    }
    const auto passes = [&](std::int64_t label, float logit) {
      if (bins > 0 && (bin == bins || logit < least_logits[bin * classes + label])) return false;
      if (!has_least_norms) return true;
      const double a = at(rotation, 0), b = at(rotation, 1);
      return a * a + b * b >= least_norms[label];
    };
    float* own = out + item * classes * cells + cell;
    float best = NAN;
    std::int64_t winner = 0;
    for (std::int64_t label = 0; label < classes; ++label) {
      const auto logit = static_cast<float>(at(logits, label));
      own[label * cells] = !one_class && passes(label, logit) ? logit : NAN;
      if (logit > best || best != best) best = logit, winner = label;
    }
    if (one_class && passes(winner, best)) own[winner * cells] = best;
  }
};

PERCEPT_DECLARE_STUB(gates_stub, GatesArgs);

}  // namespace percept::dispatch
