// The bilinear scatter, a plane at a time.
//
// A task owns a band of rows in a few planes, and adds to them every strip of sites that reaches
// the band. The sums are the image itself, where its type and layout allow that. Each pixel adds
// its sites in one order, however the image is cut and whichever thread does it.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels_cpu/sampling/strip.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {

struct RowRange {
  int begin, end;
};

// The rows of the image that a strip adds to, or a few more.
template <class Real>
RowRange rows_reached(const Strip<Real>& strip) {
  const int height = strip.sites.image_height;
  int least = height, most = -2;
  for (int i = 0, count = strip.count; i < count; ++i) {
    const int row = strip.y.first[i];
    least = std::min(least, row), most = std::max(most, row);
  }
  return {std::max(least, 0), std::min(most + 2, height)};
}

template <class Real>
class PlanesBand {
 public:
  // `sums` has the band's planes and rows, from 0 on, and is contiguous, or channels-last if
  // nothing is divided.
  PlanesBand(const dispatch::BilinearScatterArgs& args, const dispatch::View<4>& sums,
             std::int64_t batch, std::int64_t first_channel, RowRange rows)
      : args_(args),
        sums_(sums),
        batch_(batch),
        first_channel_(first_channel),
        rows_(rows),
        cleared_(rows.begin) {}

  [[gnu::noinline]] void add(const Strip<Real>& strip) {
    clear_up_to(rows_reached(strip).end);
    const int count = strip.count;
    const std::int64_t down = sums_.stride[2], right = sums_.stride[3];
    alignas(kCacheLine) PerCorner<Real> factors;
    alignas(kCacheLine) PerSite<std::int64_t> offsets;
    alignas(kCacheLine) PerSite<int> inside;
    find_factors(strip, factors);
    const int apart = std::max(count * kApart / kStrip, 3);
    const unsigned top = rows_.begin, height = rows_.end - rows_.begin;
    for (int i = 0; i < count; ++i) {
      const unsigned row = strip.y.first[i] - top;
      const auto columns = static_cast<int>(strip.x.inside[i]);
      inside[i] = (row < height ? columns : 0) | (row + 1 < height ? columns << 2 : 0);
      offsets[i] = static_cast<int>(row) * down + strip.x.first[i] * right;
    }
    for (std::int64_t c = 0; c < sums_.size[1]; ++c) {
      alignas(kCacheLine) PerCorner<Real> values;
      alignas(kCacheLine) Real terms[2][2 * kStrip];  // of the upper corners, and of the lower
      const int last = args_.by_corner ? kCorners - 1 : 0;
      for (int k = 0; k <= last; ++k) strip.read(args_.values, first_channel_ + c + k, values[k]);
      for (int i = 0; i < count; i += kLanes<Real>) {
        const auto term = [&](int k) { return load(values[k & last] + i) * load(factors[k] + i); };
        unroll<2>([&](auto row) {
          const auto [first, second] = interleave(term(2 * row), term(2 * row + 1));
          store(terms[row] + 2 * i, first), store(terms[row] + 2 * i + kLanes<Real>, second);
        });
      }
      Real* plane = sums_.at<Real>(0, c);
      const int in_pairs = right == 1 ? 0b1111 : -1;
      const Ahead ahead(args_.values, batch_, first_channel_ + c, strip.first + kStrip);
      for (std::int64_t start = 0; start < apart; ++start) {
        ahead.prefetch(start * (kStrip / kApart));
        for (std::int64_t i = start; i < count; i += apart) {
          const std::int64_t offset = offsets[i];
          if (inside[i] == in_pairs) [[likely]] {
            add_pair(plane + offset, terms[0] + 2 * i),
                add_pair(plane + down + offset, terms[1] + 2 * i);
          } else if (inside[i] != 0) {
            unroll<kCorners>([&](auto k) {
              if ((inside[i] >> k & 1) != 0)
                plane[offset + k / 2 * down + k % 2 * right] += terms[k / 2][2 * i + k % 2];
            });
          }
        }
      }
    }
  }

  [[gnu::noinline]] void finish() {
    clear_up_to(rows_.end);
    const dispatch::View<4>&image = args_.image, &totals = args_.sites.divisor.totals;
    if (!totals && sums_.data == address_of(image, batch_, first_channel_, rows_.begin, 0)) return;
    const std::int64_t length = (rows_.end - rows_.begin) * sums_.stride[2];
    const std::int64_t step = image.stride[3] / sums_.stride[3];
    alignas(kCacheLine) PerSite<Real> own, total;
    for (std::int64_t first = 0; first < length; first += kStrip) {
      const auto count = static_cast<int>(std::min<std::int64_t>(kStrip, length - first));
      if (totals)
        read_run(totals.dtype, address_of(totals, batch_, 0, rows_.begin, first), 1, count, total);
      for (std::int64_t c = 0; c < plane_count(); ++c) {
        read_run(sums_.dtype, sums_.at<Real>(0, c) + first, 1, count, own);
        for (int i = 0; totals && i < count; i += kLanes<Real>)
          store(own + i, load(own + i) / divisors_of(args_.sites.divisor, load(total + i)).first);
        auto* plane =
            static_cast<char*>(address_of(image, batch_, first_channel_ + c, rows_.begin, 0));
        write_run(own, count, image.dtype, plane + first * step * element_size(image.dtype), step);
      }
    }
  }

 private:
  // A whole strip's sites are added this far apart: a load must wait for a recent store that it
  // partly overlaps.
  static constexpr int kApart = 32;

  PERCEPT_INLINE static void add_pair(Real* target, const Real* terms) {
    using Pair [[gnu::vector_size(2 * sizeof(Real)), gnu::aligned(alignof(Real))]] = Real;
    *reinterpret_cast<Pair*>(target) += *reinterpret_cast<const Pair*>(terms);
  }

  // Channels-last sums count as one plane of longer rows.
  std::int64_t plane_count() const { return sums_.stride[3] == 1 ? sums_.size[1] : 1; }

  // Rows are cleared when they are first needed, so that they are then in the cache.
  void clear_up_to(int row) {
    row = std::min(row, rows_.end);
    if (row <= cleared_) return;
    for (std::int64_t c = 0; c < plane_count(); ++c)
      std::fill_n(sums_.at<Real>(0, c, cleared_ - rows_.begin), (row - cleared_) * sums_.stride[2],
                  0);
    cleared_ = row;
  }

  const dispatch::BilinearScatterArgs& args_;
  dispatch::View<4> sums_;
  std::int64_t batch_, first_channel_;
  RowRange rows_;
  int cleared_;
};

template <class Real>
void scatter_planes(const dispatch::BilinearScatterArgs& args, dispatch::Context& context) {
  using dispatch::ceil_div;
  // These share the placing of each site. Channels that lie side by side stay together.
  constexpr std::int64_t kPlanesInTask = 8;
  // A band of fewer rows or sites would share most of its strips with its neighbours.
  constexpr std::int64_t kLeastRows = 16, kLeastSites = 16 * kStrip;
  // Sums that are not the image stay in the cache, unless strips would then be added too often.
  constexpr std::int64_t kScratchSums = 1 << 17, kLeastScratchRows = 128, kSparse = 4;
  const dispatch::View<4>& image = args.image;
  const std::int64_t images = image.size[0], channels = image.size[1];
  const int height = args.sites.image_height, width = args.sites.image_width;
  const std::int64_t sites = std::int64_t{args.sites.height} * args.sites.width;
  const std::int64_t strips = ceil_div(sites, kStrip);
  const std::int64_t planes = image.stride[3] == 1 ? std::min(channels, kPlanesInTask) : channels;
  const std::int64_t groups = ceil_div(channels, planes);
  const auto most_bands =
      std::min<std::int64_t>(ceil_div(height, kLeastRows), ceil_div(sites, kLeastSites));
  std::int64_t wanted_bands =
      std::min<std::int64_t>(ceil_div(context.thread_count(), images * groups), most_bands);

  // Pairs of corners are added together, which needs planes. Few sites would not repay turning
  // those.
  const std::int64_t pixels = std::int64_t{height} * width, pixels_per_site = pixels / sites;
  const bool keeps_layout = image.stride[3] == 1 || pixels_per_site >= kSparse;
  const bool in_place = keeps_layout && element_size(image.dtype) == sizeof(Real);
  if (!in_place) {
    const std::int64_t cheap =
        args.sites.taps == 0 ? height / kLeastScratchRows : pixels_per_site / kSparse;
    wanted_bands = std::max(wanted_bands, std::min(cheap, planes * pixels / kScratchSums));
  }
  const auto rows = static_cast<int>(ceil_div(height, wanted_bands));
  const std::int64_t bands = ceil_div(height, rows);

  RowRange* reached = nullptr;
  if (bands > 1) {
    reached = context.scratch<RowRange>(images * strips);
    Tasks(context, images * strips, kCorners * kStrip).run([&](std::int64_t task, int) {
      reached[task] =
          rows_reached(Strip<Real>(args.sites, task / strips, task % strips * kStrip, sites));
    });
  }

  Tasks tasks(context, images * groups * bands,
              planes * (std::int64_t{rows} * width + 2 * kCorners * sites / bands));
  const auto own = in_place ? Tasks::PerWorker<Real>{} : tasks.scratch<Real>(planes * rows * width);
  tasks.run([&](std::int64_t task, int worker) {
    const std::int64_t batch = task / bands / groups, channel = task / bands % groups * planes;
    const auto top = static_cast<int>(task % bands * rows);
    const RowRange own_rows{top, std::min(top + rows, height)};
    dispatch::View<4> sums = image;
    sums.size[1] = std::min(planes, channels - channel);
    sums.data = in_place ? image.at<Real>(batch, channel, top) : own[worker];
    sums.dtype = sizeof(Real) == 8 ? dispatch::DType::kFloat64 : dispatch::DType::kFloat32;
    if (!keeps_layout) sums.stride[2] = width, sums.stride[3] = 1;
    if (!in_place && sums.stride[3] == 1) sums.stride[1] = std::int64_t{rows} * width;
    PlanesBand<Real> band(args, sums, batch, channel, own_rows);
    for (std::int64_t strip = 0; strip < strips; ++strip) {
      if (strip % 256 == 255) context.poll();
      const RowRange range = bands > 1 ? reached[batch * strips + strip] : own_rows;
      if (range.begin < own_rows.end && range.end > top)
        band.add(Strip<Real>(args.sites, batch, strip * kStrip, sites));
    }
    band.finish();
  });
}

}  // namespace percept::cpu
