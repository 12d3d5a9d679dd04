// How one warpgroup hands the operands of a lookup to two others: in a ring of stages, each with
// the features of 64 pixels or points and a note on what they are.
//
// For each tile come its two halves, and then at least one stage of points for each level. Points
// come in pairs, from an even column on, so that one test and one store serve two products.
#pragma once

#include "kernels_cuda/cost_volume/lookup/span_test.cuh"
#include "kernels_cuda/warpgroup.cuh"

namespace percept::cuda {

static_assert(Panel::kRows == kHalfTile && kWarpgroup == kTilePixels);

inline constexpr int kTaps = 9, kSpan = kTaps + 1;  // along either axis

// A point of a level, or a span's origin, as the halves of a word. The margin keeps both positive.
struct Place {
  static constexpr int kMargin = 16, kLongestSide = 1 << 14;
  static constexpr unsigned kNowhere = 0xa0000000;

  __device__ __forceinline__ static unsigned of(int y, int x) {
    return row_and_column(y + kMargin, x + kMargin);
  }
  // A span that lies further out is as empty.
  __device__ __forceinline__ static unsigned of_origin(int y, int x) {
    return of(min(max(y, -kMargin), kLongestSide), min(max(x, -kMargin), kLongestSide));
  }
  __device__ __forceinline__ static int2 point(unsigned place) {
    return make_int2((place & 0xffff) - kMargin, (place >> 16) - kMargin);
  }
  // Whether a comes no later than b, and c no later than d, along both axes.
  __device__ __forceinline__ static bool are_in_order(unsigned a, unsigned b, unsigned c,
                                                      unsigned d) {
    return (((b - a) | (d - c)) & 0x80008000) == 0;
  }
};

struct alignas(16) Note {
  unsigned pairs[4][Panel::kRows / 8];  // as the lanes of a product want them
  unsigned least, greatest;             // the corners of their box
  unsigned ends_level, unused;

  // With a level's first stage.
  float2 fractions[kTilePixels];  // (x, y)
  unsigned origins[kTilePixels];

  Barrier filled, emptied;
};

// In shared memory. A third stage is enough to keep the L2 cache busy, and a fourth evens out the
// blends.
struct Ring {
  static constexpr int kStages = 4, kPanels = 4, kVectors = kPanels * Panel::kVectors;
  using Stage = Panel[kPanels];

  Stage stages[kStages];
  Note notes[kStages];
};

// A thread's way around it.
class Relay {
 public:
  // By the whole block. Includes a barrier.
  __device__ __forceinline__ explicit Relay(Ring& ring) : ring_(ring) {
    if (threadIdx.x < Ring::kStages) {
      ring.notes[threadIdx.x].filled.start(2 * kWarpgroup);
      ring.notes[threadIdx.x].emptied.start(kTileThreads);
    }
    __syncthreads();
  }

  __device__ __forceinline__ Ring::Stage& stage() const {
    return ring_.stages[turn_ % Ring::kStages];
  }
  __device__ __forceinline__ Note& note() const { return ring_.notes[turn_ % Ring::kStages]; }

  __device__ __forceinline__ void await_empty() const { note().emptied.await(parity() ^ 1); }
  __device__ __forceinline__ void hand_on() {
    note().filled.arrive_after_copies();
    leave(note().filled);
  }

  __device__ __forceinline__ void await_filled() const { note().filled.await(parity()); }
  __device__ __forceinline__ void hand_back() { leave(note().emptied); }

 private:
  __device__ __forceinline__ unsigned parity() const { return turn_ / Ring::kStages % 2; }

  __device__ __forceinline__ void leave(Barrier& barrier) {
    barrier.arrive();
    ++turn_;
  }

  Ring& ring_;
  unsigned turn_ = 0;
};

}  // namespace percept::cuda
