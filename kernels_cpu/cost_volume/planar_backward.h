// The features' gradients of the planar lookup (planar.h), both in one pass. A task owns some
// channels of an edge's images, or of all images if edges may share them, so there are no atomics.
#pragma once

#include "kernels_cpu/cost_volume/planar.h"

namespace percept::cpu {

// A gradient while it is summed: itself, or for half precision floats with the same strides.
template <class Real>
struct PlanarSums : dispatch::View<4> {
  PlanarSums() = default;
  PlanarSums(const dispatch::View<4>& out, dispatch::Context& context) : View(out) {
    if (!out) return;
    if (element_size(dtype) != sizeof(Real))
      data = context.scratch<Real>((size[0] - 1) * stride[0] + extent());
    for_each_run(context, [&](std::int64_t first, std::int64_t count) {
      std::fill_n(at<Real>() + first, count, Real(0));
    });
  }

  void finish(const dispatch::View<4>& out, dispatch::Context& context) const {
    if (data == out.data) return;
    with_stored<Real>(dtype, [&]<class Stored>(Stored) {
      for_each_run(context, [&](std::int64_t first, std::int64_t count) {
        for (std::int64_t i = first, end = first + count; i < end; i += kLanes<Real>)
          store(out.at<Stored>() + i, load(at<Real>() + i, end - i), end - i);
      });
    });
  }

 private:
  std::int64_t extent() const {
    return 1 + (size[1] - 1) * stride[1] + (size[2] - 1) * stride[2] + (size[3] - 1) * stride[3];
  }

  // An image is one run of elements, unless it is some channels of a channels-last one.
  template <class Body>
  void for_each_run(dispatch::Context& context, const Body& body) const {
    constexpr std::int64_t kPart = 1 << 16;
    const std::int64_t pixels = size[2] * size[3], all = size[1] * pixels;
    const bool is_dense = extent() == all;
    const std::int64_t parts = is_dense ? dispatch::ceil_div(all, kPart) : size[2];
    Tasks(context, size[0] * parts, all / parts).run([&](std::int64_t task, int) {
      const std::int64_t first = task / parts * stride[0], part = task % parts;
      if (is_dense) return body(first + part * kPart, std::min(kPart, all - part * kPart));
      for (std::int64_t x = 0; x < size[3]; ++x)
        body(first + part * stride[2] + x * stride[3], size[1]);
    });
  }
};

// The transpose of the blend.
template <class Stored, class Real>
void spread_taps(const dispatch::LookupBackwardArgs& args, const Train<Real>& train,
                 std::int64_t edge, std::int64_t centre, int level, Real* weights) {
  using V = Vec<Real>;
  const int right = train.pitch, below = train.columns * train.pitch;
  std::fill_n(weights, train.rows * below, Real(0));
  for (int p = 0; p < train.count; p += kLanes<Real>) {
    const V fy = load(train.fy + p), fx = load(train.fx + p);
    const auto along = [&](Real* left, V share) {
      store(left, mul_add(share, V(1) - fx, load(left)));
      store(left + right, mul_add(share, fx, load(left + right)));
    };
    train.template for_each_tap<const Stored>(
        args.grad, edge, centre, level, p, [&](int corner, const Stored* tap) {
          const V grad =
              load(tap, train.count - p, args.grad.stride[6]) * static_cast<Real>(args.scale);
          along(weights + corner, grad * (V(1) - fy));
          along(weights + corner + below, grad * fy);
        });
  }
}

template <class Stored, class Real>
void add_to_query(const dispatch::View<4>& map, const Train<Real>& train, dispatch::Edge images,
                  ChannelRange channels, TrainPoints<Real>& points, const dispatch::View<4>& sums) {
  auto* picked = reinterpret_cast<Stored*>(points.picked);
  for (std::int64_t c = channels.begin; c < channels.end; ++c) {
    train.pick(map.at<const Stored>(images.map, c), points.offsets, picked);
    for (int p = 0; p < train.count; p += kLanes<Real>) {
      Vec<Real> sum = train.template features<Real>(sums, images.query, c, p);
      train.for_each_vector(p, [&](int at, const auto& inside) {
        sum += inside(load(points.values + at) * load(picked + at));
      });
      store(sums.at<Real>(images.query, c, train.y, train.x) + p * sums.stride[3], sum,
            train.count - p, sums.stride[3]);
    }
  }
}

template <class Real>
[[gnu::noinline]] void add_points(const Train<Real>& train, const Real* __restrict terms,
                                  const int* __restrict offsets, Real* __restrict plane) {
  train.for_each_point([&](std::int64_t at) { plane[offsets[at]] += terms[at]; });
}

template <class Stored, class Real>
void add_to_map(const dispatch::View<4>& f1, const Train<Real>& train, dispatch::Edge images,
                ChannelRange channels, TrainPoints<Real>& points, const dispatch::View<4>& sums) {
  for (std::int64_t c = channels.begin; c < channels.end; ++c) {
    for (int p = 0; p < train.count; p += kLanes<Real>) {
      const Vec<Real> query = train.template features<Stored>(f1, images.query, c, p);
      train.for_each_vector(p, [&](int at, const auto& inside) {
        store(points.picked + at, inside(load(points.values + at) * query));
      });
    }
    add_points(train, points.picked, points.offsets_in_gradient, sums.at<Real>(images.map, c));
  }
}

inline bool is_planar_backward(const dispatch::LookupBackwardArgs& args) {
  return dispatch::is_planar_lookup(args, groups_of(args, args.grad)) &&
         std::all_of(args.grad_levels, args.grad_levels + args.level_count,
                     dispatch::has_int_offsets);
}

template <class Real>
void planar_backward(const dispatch::LookupBackwardArgs& args, dispatch::Context& context) {
  const PlanarSums<Real> of_query(args.grad_f1, context);
  PlanarSums<Real> of_maps[dispatch::kMaxLevels];
  for (int l = 0; l < args.level_count; ++l) of_maps[l] = {args.grad_levels[l], context};

  const Trains trains(args, args.grad, args.grad_f1);
  const std::int64_t edges = args.position.size[0], channels = args.f1.size[1];
  const std::int64_t centres = args.position.size[1],
                     per_group = channels / groups_of(args, args.grad);
  const std::int64_t owners = args.edges.query.index || args.edges.map.index ? 1 : edges;
  // Each range places the windows anew, so there are no more than needed.
  const std::int64_t ranges =
      std::min<std::int64_t>(dispatch::ceil_div(context.thread_count(), owners), channels);
  const std::int64_t steps = edges / owners * trains.count();
  const std::int64_t cost = 2 * trains.cost(args) * channels / ranges;
  // A task is long, so the tasks are run a part of their steps at a time, with polls between.
  const std::int64_t at_once = 1 + (std::int64_t{1} << 24) / cost;
  Tasks tasks(context, owners * ranges, std::min(steps, at_once) * cost);
  const auto scratch = tasks.scratch<char>(sizeof(TrainPoints<Real>));
  const auto add = [&](std::int64_t edge, TrainPlace place, ChannelRange own,
                       TrainPoints<Real>& points) {
    const dispatch::Edge images = args.edges[edge];
    const std::int64_t first_group = own.begin / per_group;
    for (int centre = 0; !images.is_void() && centre < centres; ++centre) {
      for (int l = 0; l < args.level_count; ++l) {
        const Train<Real> train(args, place, edge, centre, l);
        if (of_query) train.locate(args.levels[l], points.offsets);
        if (of_maps[l]) train.locate(of_maps[l], points.offsets_in_gradient);
        with_stored<Real>(args.f1.dtype, [&]<class Stored>(Stored) {
          for (std::int64_t g = first_group; g * per_group < own.end; ++g) {
            const ChannelRange part{std::max(own.begin, g * per_group),
                                    std::min(own.end, (g + 1) * per_group)};
            spread_taps<Stored>(args, train, edge, g * centres + centre, l, points.values);
            if (of_query)
              add_to_query<Stored>(args.levels[l], train, images, part, points, of_query);
            if (of_maps[l]) add_to_map<Stored>(args.f1, train, images, part, points, of_maps[l]);
          }
        });
      }
    }
  };
  for (std::int64_t first = 0; first < steps; first += at_once) {
    tasks.run([&](std::int64_t task, int worker) {
      const std::int64_t range = task % ranges;
      for (std::int64_t step = first; step < std::min(first + at_once, steps); ++step) {
        add(task / ranges + step / trains.count(), trains[step % trains.count()],
            {range * channels / ranges, (range + 1) * channels / ranges},
            *reinterpret_cast<TrainPoints<Real>*>(scratch[worker]));
      }
    });
  }
  of_query.finish(args.grad_f1, context);
  for (int l = 0; l < args.level_count; ++l) of_maps[l].finish(args.grad_levels[l], context);
}

}  // namespace percept::cpu
