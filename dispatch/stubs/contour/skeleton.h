// Thins a mask by eight deletion passes, repeated until nothing changes. Rows are packed into
// words, so one operation serves 32 pixels.
#pragma once

#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/stubs/contour/image.h"

namespace percept::dispatch {

inline constexpr int kThinningPasses = 8;
inline constexpr int kWordPixels = 32;

// The packed image has an empty row above and below, and an empty word after each row.
struct SkeletonArgs : ImageSize {
  const std::uint8_t* mask;  // [H, W]; any value but 0 is set
  bool* out;

  PERCEPT_HOST_DEVICE int pitch() const { return (width + kWordPixels - 1) / kWordPixels + 1; }
  PERCEPT_HOST_DEVICE std::int64_t first_word() const { return pitch() + 1; }
  PERCEPT_HOST_DEVICE std::int64_t image_words() const { return std::int64_t{height} * pitch(); }
  PERCEPT_HOST_DEVICE std::int64_t all_words() const { return image_words() + 2 * first_word(); }
};

// What a pass leaves of a word. The lowest bit is the leftmost pixel.
PERCEPT_HOST_DEVICE inline std::uint32_t thinned(const std::uint32_t* word, int pitch, int pass) {
  const auto left = [](const std::uint32_t* at) { return at[0] << 1 | at[-1] >> 31; };
  const auto right = [](const std::uint32_t* at) { return at[0] >> 1 | at[1] << 31; };
  const std::uint32_t *above = word - pitch, *below = word + pitch;
  const std::uint32_t nw = left(above), n = *above, ne = right(above), w = left(word);
  const std::uint32_t e = right(word), sw = left(below), s = *below, se = right(below);
  const std::uint32_t deleted[] = {nw & n & ne & ~(sw | s | se), n & e & ~(w | sw | s),  //
                                   nw & w & sw & ~(ne | e | se), w & n & ~(s | se | e),  //
                                   ne & e & se & ~(nw | w | sw), w & s & ~(n | ne | e),  //
                                   sw & s & se & ~(nw | n | ne), s & e & ~(w | nw | n)};
  return *word & ~deleted[pass];
}

PERCEPT_DECLARE_STUB(skeleton_stub, SkeletonArgs);

}  // namespace percept::dispatch
