// How the CPU group norm goes through small groups, which stay in the cache between its passes.
//
// A task is a slab of groups in a band of images. A group that is one run of memory is finished
// before the next is read. With channels last, a slab is read in stacks: one vector's columns in a
// few rows. A row's last stack comes first, since its vectors may go on into the next row.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels_common/norm/group_norm.h"
#include "kernels_cpu/norm/affine.h"
#include "kernels_cpu/norm/runs.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

// dispatch::Standardized, for each lane.
template <class Real>
struct Standard {
  Vec<Real> centre, inverse, rest;

  PERCEPT_INLINE Vec<Real> operator()(Vec<Real> x) const {
    return mul_add(x - centre, inverse, rest);
  }
};

// A worker's rows, with a value for each column. The last two are the backward pass's.
enum class SlabRow : std::uint8_t {
  kFirsts,
  kSeconds,
  kCentres,
  kInverses,
  kRests,
  kPlains,
  kAlongs
};
inline constexpr int kSlabRows = 7;

// One image's part of a task, or all of it where that is one stretch of runs.
template <class Stored>
class Slab : public Runs<Stored> {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;
  using Moments = dispatch::Moments;
  using enum SlabRow;
  static constexpr int kStep = kLanes<Real>;
  static constexpr std::int64_t kStackRows = 8;  // as many streams as the prefetcher follows

 public:
  using Runs<Stored>::read;

  const Stored* x;
  const Moments* given;  // the slab's, or null
  std::int64_t per_group, pixels, channels;
  std::int64_t first_channel, groups, images;
  std::int64_t begin;
  Real* rows;
  std::int64_t row_pitch;
  Moments* found;  // a worker's, for each group

  std::int64_t group_size() const { return per_group * pixels; }
  std::int64_t width() const { return groups * per_group; }
  Real* row(SlabRow which) const { return rows + static_cast<int>(which) * row_pitch; }

  // Of a group that is one run.
  PERCEPT_INLINE Moments moments_of_run(std::int64_t group) const {
    // Short sums keep their digits, and do not wait for each other.
    constexpr std::int64_t kShort = 16 * kStep, kLong = 64 * kShort;
    if (given != nullptr) return given[group];
    const std::int64_t first = begin + group * group_size(), end = first + group_size();
    Real pivot = element(first);
    for (bool is_repeat = false;; is_repeat = true) {
      dispatch::TwoSums all{};
      for (std::int64_t from = first; from < end;) {
        LaneSums<Real> outer;
        for (const std::int64_t to = std::min(from + kLong, end); from < to; from += kShort) {
          LaneSums<Real> inner;
          for_each_vector<Real>(from, std::min(from + kShort, to), [&](auto at, auto... lanes) {
            const V step = only_lanes(read(x, at, lanes...) - pivot, lanes...);
            inner.add(step, step);
          });
          outer.first += inner.first, outer.second += inner.second;
        }
        all += outer.total();
      }
      const Moments moments = dispatch::moments_from(all, double(group_size()), pivot);
      if (is_repeat || !is_far(pivot, moments)) return moments;
      pivot = static_cast<Real>(moments.mean);
    }
  }

  // Calls body(standard, begin, channel) for each group that is one run. The channel is its first,
  // among the slab's. A few short runs are measured together, or each would wait for its root.
  template <class Body>
  PERCEPT_INLINE void for_each_run(double eps, const Body& body) const {
    constexpr std::int64_t kMostTogether = 8, kShort = 512;
    const std::int64_t together = group_size() <= kShort ? kMostTogether : 1;
    for (std::int64_t first = 0, channel = 0; first < images * groups; first += together) {
      const std::int64_t count = std::min(together, images * groups - first);
      Real centres[kMostTogether], inverses[kMostTogether], rests[kMostTogether];
      for (std::int64_t i = 0; i < count; ++i) {
        const dispatch::Standardized<Real> own(moments_of_run(first + i), eps);
        centres[i] = own.centre, inverses[i] = Real(own.inverse), rests[i] = Real(own.rest);
      }
      for (std::int64_t i = 0; i < count; ++i) {
        body(Standard<Real>{centres[i], inverses[i], rests[i]}, begin + (first + i) * group_size(),
             channel);
        channel = channel + per_group < width() ? channel + per_group : 0;
      }
    }
  }

  // Of all groups, where channels are last.
  [[gnu::noinline]] const Moments* moments_of_columns() const {
    if (given != nullptr) return given;
    for (std::int64_t g = 0; g < groups; ++g) found[g].mean = element(begin + g * per_group);
    for (bool is_repeat = false;; is_repeat = true) {
      for (std::int64_t g = 0; g < groups; ++g) spread(kCentres, g, found[g].mean);
      sum_columns([&](std::int64_t column, const auto& for_each_row) {
        const V pivot = load(row(kCentres) + column);
        LaneSums<Real> sums;
        for_each_row([&](std::int64_t at, std::int64_t, auto... lanes) {
          prefetch_below(x + at);
          const V step = read(x, at, lanes...) - pivot;
          sums.add(step, step);
        });
        return sums;
      });
      bool repeats = false;
      for (std::int64_t g = 0; g < groups; ++g) {
        const Real pivot = row(kCentres)[g * per_group];
        found[g] = dispatch::moments_from(sums_of(g), double(group_size()), pivot);
        repeats |= is_far(pivot, found[g]);
      }
      if (is_repeat || !repeats) return found;
    }
  }

  // Fills the rows that standard_at() reads.
  [[gnu::noinline]] void standardize_columns(double eps) const {
    const Moments* moments = moments_of_columns();
    for (std::int64_t g = 0; g < groups; ++g) {
      const dispatch::Standardized<Real> standard(moments[g], eps);
      spread(kCentres, g, standard.centre), spread(kInverses, g, standard.inverse);
      spread(kRests, g, standard.rest);
    }
  }

  PERCEPT_INLINE Standard<Real> standard_at(std::int64_t column) const {
    return {load(row(kCentres) + column), load(row(kInverses) + column),
            load(row(kRests) + column)};
  }

  // Calls body(column, for_each_row). That calls its argument with a vector's place in the map, its
  // place in [pixels, row_pitch], and its lanes unless it is whole.
  template <class Body>
  PERCEPT_INLINE void for_each_stack(const Body& body) const {
    const std::int64_t last = (width() - 1) / kStep * kStep;
    for (std::int64_t top = 0; top < pixels; top += kStackRows) {
      const std::int64_t bottom = std::min(top + kStackRows, pixels);
      for (std::int64_t next = 0; next <= last; next += kStep) {
        const std::int64_t column = next == 0 ? last : next - kStep, lanes = width() - column;
        body(
            column, [&](const auto& each) __attribute__((always_inline)) {
              const auto down = [&](auto... count) __attribute__((always_inline)) {
                for (std::int64_t y = top; y < bottom; ++y)
                  each(begin + y * channels + column, y * row_pitch + column, count...);
              };
              lanes < kStep ? down(lanes) : down();
            });
      }
    }
  }

  // Adds up the LaneSums that the body returns, in the rows kFirsts and kSeconds.
  template <class Body>
  PERCEPT_INLINE void sum_columns(const Body& body) const {
    std::fill_n(row(kFirsts), 2 * row_pitch, Real(0));
    for_each_stack([&](std::int64_t column, const auto& each) __attribute__((always_inline)) {
      body(column, each).add_to(row(kFirsts) + column, row(kSeconds) + column);
    });
  }

  // A group's total of those rows.
  PERCEPT_INLINE dispatch::TwoSums sums_of(std::int64_t group) const {
    if (per_group == 1) return {row(kFirsts)[group], row(kSeconds)[group]};
    LaneSums<Real> sums;
    for_each_vector<Real>(group * per_group, (group + 1) * per_group, [&](auto at, auto... lanes) {
      sums.first += only_lanes(load(row(kFirsts) + at), lanes...);
      sums.second += only_lanes(load(row(kSeconds) + at), lanes...);
    });
    return sums.total();
  }

  // Sets a group's columns, and may spoil those of the groups after it.
  PERCEPT_INLINE void spread(SlabRow which, std::int64_t group, double value) const {
    for (std::int64_t i = 0; i < per_group; i += kStep)
      store(row(which) + group * per_group + i, V(static_cast<Real>(value)));
  }

  PERCEPT_INLINE void prefetch_below(const Stored* at) const {
    __builtin_prefetch(at + kStackRows * channels, 0, 2);
  }

 private:
  // Squares around such a pivot have cost the variance a digit.
  static bool is_far(double pivot, Moments moments) {
    return (pivot - moments.mean) * (pivot - moments.mean) > 10 * moments.variance;
  }

  PERCEPT_INLINE Real element(std::int64_t at) const {
    if constexpr (std::is_same_v<Stored, Real>) return x[at];
    Real lanes[kStep];
    store(lanes, read(x, at, 1));
    return lanes[0];
  }
};

// The tasks, which depend on neither the threads nor, within an image, the batch.
class Slabs {
 public:
  Slabs(const dispatch::GroupedMap& map, int lanes, dispatch::Context& context)
      : map_(map),
        lanes_(lanes),
        groups_(groups_of_a_slab()),
        count_(dispatch::ceil_div(map.groups, groups_)),
        band_(std::min(dispatch::ceil_div(kTaskElements, elements()), kMostImages)),
        bands_(dispatch::ceil_div(map.images(), band_)),
        tasks_(context, count_ * bands_, std::min(band_, map.images()) * elements()) {}

  bool by_columns() const { return map_.channels_last() && map_.pixels() > 1; }
  // Whether a vector lies in one channel. If it does not in a run, each element has its own weight.
  bool by_planes() const { return !by_columns() && map_.pixels() >= lanes_; }
  std::int64_t repeats() const { return by_columns() || by_planes() ? 1 : map_.pixels(); }

  std::int64_t count() const { return count_; }  // in an image
  std::int64_t bands() const { return bands_; }
  std::int64_t width() const { return groups_ * map_.per_group(); }
  std::int64_t row_pitch() const { return dispatch::round_up(width(), lanes_) + lanes_; }
  Tasks& tasks() { return tasks_; }

  // Calls body(slab, task, worker). A task is a band's number times count(), plus a slab's.
  template <class Stored, class Body>
  void for_each(const Body& body) {
    const auto rows = tasks_.scratch<RealOf<Stored>>(by_columns() ? kSlabRows * row_pitch() : 0);
    const auto found = tasks_.scratch<dispatch::Moments>(by_columns() ? groups_ : 0);
    const std::int64_t per_group = map_.per_group(), image = map_.channels() * map_.pixels();
    tasks_.run([&](std::int64_t task, int worker) {
      const std::int64_t group = task % count_ * groups_, top = task / count_ * band_;
      const std::int64_t bottom = std::min(top + band_, map_.images());
      const std::int64_t groups = std::min(groups_, map_.groups - group);
      const std::int64_t images = count_ == 1 && !by_columns() ? bottom - top : 1;
      for (std::int64_t n = top; n < bottom; n += images) {
        const std::int64_t begin =
            n * image + group * per_group * (by_columns() ? 1 : map_.pixels());
        const std::int64_t limit = count_ == 1    ? bottom * image
                                   : by_columns() ? (n + 1) * image
                                                  : begin + groups * per_group * map_.pixels();
        body(Slab<Stored>{{limit},
                          map_.x.at<Stored>(),
                          map_.moments ? map_.moments + n * map_.groups + group : nullptr,
                          per_group,
                          map_.pixels(),
                          map_.channels(),
                          group * per_group,
                          groups,
                          images,
                          begin,
                          rows[worker],
                          row_pitch(),
                          found[worker]},
             task, worker);
      }
    });
  }

 private:
  static constexpr std::int64_t kTaskElements = 1 << 15;
  static constexpr std::int64_t kMostImages = 256;    // few enough to sum in float
  static constexpr std::int64_t kOwnWeights = 2048;   // with their sums, they fit the L1 cache
  static constexpr std::int64_t kFewestColumns = 64;  // some cache lines of each row

  std::int64_t elements() const { return width() * map_.pixels(); }

  std::int64_t groups_of_a_slab() const {
    const std::int64_t per_group = map_.per_group();
    std::int64_t width = dispatch::ceil_div(
        by_columns() || by_planes() ? kTaskElements : kOwnWeights, map_.pixels());
    if (by_columns()) {  // no vector may reach into another slab
      if (map_.channels() % lanes_ != 0) return map_.groups;
      width = dispatch::round_up(std::max(width, kFewestColumns), std::lcm(per_group, lanes_));
    }
    return std::min(dispatch::ceil_div(width, per_group), map_.groups);
  }

  const dispatch::GroupedMap& map_;
  std::int64_t lanes_, groups_, count_, band_, bands_;
  Tasks tasks_;
};

}  // namespace percept::cpu
