// The bilinear scatter of many channels. scatter_planes.h has the other calls.
//
// A task owns a band of the image's rows, and sums it in a buffer with vectors across the channels.
// A stable counting sort tells it which sites reach the band. Each pixel so adds its sites in their
// own order, however the image is cut and whichever thread does it.
#include <algorithm>
#include <numeric>
#include <span>

#include "kernels_common/sampling/bilinear.h"
#include "kernels_cpu/layout/pixels.h"
#include "kernels_cpu/sampling/scatter_planes.h"

namespace percept::cpu {
namespace {

using dispatch::bilinear_scatter_stub;
using dispatch::BilinearScatterArgs;
using dispatch::ceil_div;

// Bands of about this size stay in the L2 cache. The sites between two bands are added to both,
// which sets the least height.
constexpr std::int64_t kBandBytes = 1 << 19;
constexpr int kLeastBandRowsLog2 = 3;

// With fewer channels or sites, the sorting and the transposing cost more than the vectors gain.
constexpr std::int64_t kLeastChannels = 16, kMostPixelsPerSite = 16;

// Consecutive sites whose channels are transposed together.
constexpr int kMostInRun = 128;

// The sites of each band of each image, as y * width + x, in ascending order.
class Bands {
 public:
  template <class Real>
  Bands(const BilinearScatterArgs& args, int rows_log2, dispatch::Context& context, Real)
      : rows_log2_(rows_log2),
        last_row_(args.sites.image_height - 1),
        count_((last_row_ >> rows_log2) + 1) {
    const std::int64_t images = args.image.size[0], width = args.sites.width;
    const std::int64_t sites = args.sites.height * width;
    const std::int64_t threads = context.thread_count();
    parts_ = std::min(ceil_div(sites, kLeastInPart), ceil_div(2 * threads, images));
    const std::int64_t in_part = ceil_div(sites, parts_), lists = images * count_ * parts_;
    int* top_rows = context.scratch<int>(images * sites);
    sites_ = context.scratch<std::uint32_t>(2 * images * sites);
    starts_ = context.scratch<std::int64_t>(lists + 1);
    Tasks tasks(context, images * parts_, 16 * in_part);
    const auto own = tasks.scratch<std::int64_t>(count_);  // starts_ would share cache lines

    tasks.run([&](std::int64_t task, int worker) {
      const dispatch::Sites all = args.sites;  // a copy, which the stores below cannot change
      const std::int64_t batch = task / parts_, part = task % parts_, begin = part * in_part;
      std::int64_t* counts = own[worker];
      std::fill_n(counts, count_, 0);
      int y = static_cast<int>(begin / width), x = static_cast<int>(begin % width);
      for (std::int64_t site = begin; site < std::min(sites, begin + in_part); ++site) {
        const auto cell = all.cell<Real>(batch, y, x);
        const int top = top_rows[batch * sites + site] = cell.inside != 0 ? cell.y.first : kNowhere;
        for_bands_at(top, [&](int band) { ++counts[band]; });
        if (++x == width) x = 0, ++y;
      }
      for (int band = 0; band < count_; ++band) starts_[list(batch, band, part) + 1] = counts[band];
    });
    starts_[0] = 0;
    std::partial_sum(starts_, starts_ + lists + 1, starts_);
    tasks.run([&](std::int64_t task, int worker) {
      const std::int64_t batch = task / parts_, part = task % parts_, begin = part * in_part;
      std::int64_t* next = own[worker];
      for (int band = 0; band < count_; ++band) next[band] = starts_[list(batch, band, part)];
      for (std::int64_t site = begin; site < std::min(sites, begin + in_part); ++site)
        for_bands_at(top_rows[batch * sites + site],
                     [&](int band) { sites_[next[band]++] = site; });
    });
  }

  int count() const { return count_; }

  std::span<const std::uint32_t> sites(std::int64_t batch, int band) const {
    return {sites_ + starts_[list(batch, band, 0)], sites_ + starts_[list(batch, band + 1, 0)]};
  }

 private:
  static constexpr int kNowhere = -2;
  static constexpr std::int64_t kLeastInPart = 1 << 13;  // of the sites, for one thread to sort

  std::int64_t list(std::int64_t batch, int band, std::int64_t part) const {
    return (batch * count_ + band) * parts_ + part;
  }

  template <class Visit>
  PERCEPT_INLINE void for_bands_at(int top_row, const Visit& visit) const {
    if (top_row == kNowhere) return;
    const int upper = std::max(top_row, 0) >> rows_log2_;
    const int lower = std::min(top_row + 1, last_row_) >> rows_log2_;
    visit(upper);
    if (lower != upper) visit(lower);
  }

  int rows_log2_, last_row_, count_;
  std::int64_t parts_;
  std::int64_t* starts_;
  std::uint32_t* sites_;
};

// A band's sums. A margin of one pixel takes the corners that lie outside it.
template <class Real>
struct Band {
  std::int64_t batch;
  int first_row, rows;
  std::int64_t pitch, row_pitch;
  Real* sums;

  Real* pixel(int y, int x) const {
    return sums + (y - first_row + 1) * row_pitch + (x + 1) * pitch;
  }

  // A run of sites, from (y, x) on.
  void add(const BilinearScatterArgs& args, int y, int x, int count, Real* packed) const {
    const dispatch::Sites& sites = args.sites;
    const std::int64_t channels = pitch, values_pitch = padded_channels<Real>(args.values);
    pack_pixels(args.values, batch, y, x, count, packed);
    for (int i = 0; i < count; ++i) {
      const auto cell = sites.cell<Real>(batch, y, x + i);
      const Real weight = sites.weight<Real>(batch, y, x + i);
      const Real* values = packed + i * values_pitch;
      Real* first = pixel(cell.y.first, cell.x.first);
      Real* const corners[] = {first, first + pitch, first + row_pitch, first + row_pitch + pitch};
      Vec<Real> factors[kCorners];
      unroll<kCorners>([&](auto k) { factors[k] = cell.share(k) * weight; });
      for (std::int64_t c = 0; c < channels; c += kLanes<Real>) {
        const Vec<Real> own = load(values + c);
        unroll<kCorners>(
            [&](auto k) { store(corners[k] + c, mul_add(own, factors[k], load(corners[k] + c))); });
      }
    }
  }

  void finish(const BilinearScatterArgs& args) const {
    const dispatch::Divisor& divisor = args.sites.divisor;
    const int width = args.sites.image_width;
    for (int y = first_row; y < first_row + rows; ++y) {
      for (int x = 0; divisor.totals && x < width; ++x) {
        const Vec<Real> by = divisor.at<Real>(batch, y, x).value;
        Real* own = pixel(y, x);
        for (std::int64_t c = 0; c < pitch; c += kLanes<Real>) store(own + c, load(own + c) / by);
      }
      unpack_pixels<Real>(pixel(y, 0), 1, args.image, batch, y, 0, width);
    }
  }
};

template <class Real>
void scatter_as(const BilinearScatterArgs& args, dispatch::Context& context) {
  const dispatch::Sites& sites = args.sites;
  const std::int64_t images = args.image.size[0], pitch = padded_channels<Real>(args.image);
  const std::int64_t row_pitch = (sites.image_width + 2) * pitch;
  int rows_log2 = kLeastBandRowsLog2;
  while ((row_pitch * std::int64_t{sizeof(Real)} << (rows_log2 + 1)) <= kBandBytes &&
         images * (sites.image_height >> (rows_log2 + 1)) >=
             std::int64_t{2} * context.thread_count())
    ++rows_log2;
  const int rows = std::min(1 << rows_log2, sites.image_height);
  const Bands bands(args, rows_log2, context, Real{});

  const std::int64_t in_band = std::int64_t{sites.height} * sites.width / bands.count();
  Tasks tasks(context, images * bands.count(), rows * row_pitch + kCorners * in_band * pitch);
  const auto sums = tasks.scratch<Real>((rows + 2) * row_pitch);
  const auto packed =
      tasks.scratch<Real>(std::min(kMostInRun, sites.width) * padded_channels<Real>(args.values));
  tasks.run([&](std::int64_t task, int worker) {
    const int index = static_cast<int>(task % bands.count()), first_row = index << rows_log2;
    const Band<Real> band{task / bands.count(),
                          first_row,
                          std::min(rows, sites.image_height - first_row),
                          pitch,
                          row_pitch,
                          sums[worker]};
    std::fill_n(band.sums, (band.rows + 2) * row_pitch, 0);
    const auto own = bands.sites(band.batch, index);
    for (std::size_t i = 0, runs = 1; i < own.size(); ++runs) {
      if (runs % 1024 == 0) context.poll();  // one band may get every site
      const int y = static_cast<int>(own[i] / sites.width),
                x = static_cast<int>(own[i] % sites.width);
      const auto most =
          std::min<std::size_t>(std::min(kMostInRun, sites.width - x), own.size() - i);
      std::size_t count = 1;
      while (count < most && own[i + count] == own[i] + count) ++count;
      band.add(args, y, x, static_cast<int>(count), packed[worker]);
      i += count;
    }
    band.finish(args);
  });
}

void bilinear_scatter(const BilinearScatterArgs& args, dispatch::Context& context) {
  const std::int64_t channels = args.image.size[1],
                     pixels = args.image.size[2] * args.image.size[3];
  // The two add in different orders, so the strides have no say.
  const bool is_interleaved = channels >= kLeastChannels &&
                              kMostPixelsPerSite * args.sites.height * args.sites.width >= pixels;
  with_real(args.image.dtype, [&]<class Real>(Real) {
    is_interleaved ? scatter_as<Real>(args, context) : scatter_planes<Real>(args, context);
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(bilinear_scatter_stub, bilinear_scatter);

}  // namespace percept::cpu
