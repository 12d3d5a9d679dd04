// The warpgroup that fills the relay. It places a pixel in each thread, and copies with eight
// threads to a row.
#pragma once

#include <utility>

#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/cost_volume/lookup/warpgroups/relay.cuh"

namespace percept::cuda {

class Feeder {
 public:
  __device__ __forceinline__ Feeder(const LookupPlan& plan, Relay& relay, unsigned index)
      : plan_(plan), relay_(relay) {
    const GroupTile tile(plan, index);
    map_ = tile.find(0, centre_) ? static_cast<int>(plan.edges[centre_.edge].map) : -1;
    const bool exists = tile.find(slot_, centre_);
    const dispatch::Edge edge = exists ? plan.edges[centre_.edge] : dispatch::Edge{-1, -1};
    if (!edge.is_void()) features_ = plan.f1.at(static_cast<int>(edge.query), centre_.y, centre_.x);
  }

  __device__ __forceinline__ void send_pixels() {
    const int lane = threadIdx.x % kWarp;
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      relay_.await_empty();
      if (slot_ / kHalfTile == half) {
#pragma unroll
        for (int i = 0; i < kWarp; i += kWarp / Panel::kVectors) {
          const int owner = i + lane / Panel::kVectors;
          const auto address =
              __shfl_sync(kAllLanes, reinterpret_cast<std::uint64_t>(features_), owner);
          copy_row(slot_ % kHalfTile - lane + owner,
                   address != 0 ? reinterpret_cast<const char*>(address) : plan_.f1.data,
                   address != 0);
        }
      }
      relay_.hand_on();
    }
  }

  // At most kLooksAtOnce. All are placed first, since the copies sweep the positions out of the L1
  // cache.
  __device__ __forceinline__ void send_levels(int level, int end) {
    unsigned origins[kLooksAtOnce];
    float2 fractions[kLooksAtOnce];
#pragma unroll
    for (int i = 0; i < kLooksAtOnce; ++i) {
      auto at = dispatch::Placement<float>::nowhere();
      if (features_ != nullptr && level + i < end) at = plan_.place<float>(centre_, level + i);
      origins[i] = Place::of_origin(at.y, at.x), fractions[i] = make_float2(at.fx, at.fy);
    }
#pragma unroll 1
    for (; level < end; ++level) {
      send_level(level, origins[0], fractions[0]);
#pragma unroll
      for (int i = 1; i < kLooksAtOnce; ++i)
        origins[i - 1] = origins[i], fractions[i - 1] = fractions[i];
    }
  }

 private:
  // Usually the tile's region. Where the spans lie apart, as at the edge of a moving object, it
  // sends that of the pixels that look near the first, then near the first one left, and so on.
  __device__ __forceinline__ void send_level(int level, unsigned origin, float2 fraction) {
    const PixelMap& map = plan_.levels[level];
    relay_.await_empty();
    relay_.note().origins[slot_] = origin, relay_.note().fractions[slot_] = fraction;
    sync_warpgroup<1>();

    // From here on, each warp finds the same regions on its own.
    constexpr int kEach = kTilePixels / kWarp;
    int2 origins[kEach];
    Box boxes[kEach], all = Box::empty();
#pragma unroll
    for (int k = 0; k < kEach; ++k) {
      origins[k] = Place::point(relay_.note().origins[k * kWarp + threadIdx.x % kWarp]);
      all = all.joined(boxes[k] = pairs_within(origins[k], map));
    }
    if (const Region whole(all.over_the_warp()); whole.has_at_most(kMostStreamedPoints))
      return send_region(whole, map, true);

    int2 leader;
    const auto find_leader = [&] {
      bool has_one = false;
#pragma unroll
      for (int k = 0; k < kEach; ++k) {
        if (!boxes[k].is_empty()) has_one = true, leader = origins[k];
      }
      const int lane = __ffs(__ballot_sync(kAllLanes, has_one)) - 1;
      leader =
          make_int2(__shfl_sync(kAllLanes, leader.x, lane), __shfl_sync(kAllLanes, leader.y, lane));
      return lane >= 0;
    };
#pragma unroll 1
    for (bool goes_on = find_leader(); goes_on;) {
      Box near = Box::empty();
#pragma unroll
      for (int k = 0; k < kEach; ++k) {
        if (abs(origins[k].x - leader.x) <= kSpan && abs(origins[k].y - leader.y) <= kSpan)
          near = near.joined(std::exchange(boxes[k], Box::empty()));
      }
      goes_on = find_leader();
      send_region(Region(near.over_the_warp()), map, !goes_on);
    }
  }

  __device__ __forceinline__ static Box pairs_within(int2 origin, const PixelMap& map) {
    const Box box = Box::within(origin, kSpan, kSpan, map);
    return {box.left & ~1, box.top, (box.right + 1) & ~1, box.bottom};
  }

  __device__ __forceinline__ void copy_row(int row, const char* features, bool exists) const {
    const int vector = threadIdx.x % Panel::kVectors;
    const char* own = pinned(stepped(features, vector, kVectorBytes));
    const int left = exists ? plan_.vectors - vector : 0;
#pragma unroll
    for (int panel = 0; panel < Ring::kPanels; ++panel) {
      const int first = panel * Panel::kVectors;
      copy_async(relay_.stage()[panel].at(row, vector), own + first * kVectorBytes, first < left);
    }
  }

  // Without a branch in a stage: a lone warp cannot hide them.
  __device__ __forceinline__ void send_region(const Region& region, const PixelMap& map,
                                              bool ends_level) {
    const RegionInMemory source(region, map, map_);
    const int points = region.points(), width = uniform(map.width);
    int first = 0;
#pragma unroll 1
    do {
      const int end = min(first + Panel::kRows, points);
      relay_.await_empty();
      Note& note = relay_.note();
#pragma unroll
      for (int pair = slot_ / Panel::kVectors, turn = 0; turn < 2;
           ++turn, pair += kWarpgroup / Panel::kVectors) {
        const int n = first + 2 * pair;
        const int2 point = region.point(n);
        const char* features = source.at(n, region.row(n));
        copy_row(2 * pair, features, n < end);
        copy_row(2 * pair + 1, features + source.pixel_stride, n < end && point.x + 1 < width);
        store_shared_if(slot_ % Panel::kVectors == 0, note.pairs[pair % 4], pair / 4,
                        n < end ? Place::of(point.y, point.x) : Place::kNowhere);
      }
      const unsigned summary[] = {
          Place::of(region.point(first).y, region.x),
          Place::of(region.point(max(end - 1, 0)).y, region.x + region.width - 1),
          ends_level && end == points};
      store_shared_if(slot_ == 0, &note.least, 0, summary[0]);
      store_shared_if(slot_ == 0, &note.greatest, 0, summary[1]);
      store_shared_if(slot_ == 0, &note.ends_level, 0, summary[2]);
      relay_.hand_on();
      first = end;
    } while (first < points);
  }

  const LookupPlan& plan_;
  Relay& relay_;
  const int slot_ = threadIdx.x % kWarpgroup;
  Centre centre_;
  const char* features_ = nullptr;  // none without a pixel, or in a void edge
  int map_;
};

}  // namespace percept::cuda
