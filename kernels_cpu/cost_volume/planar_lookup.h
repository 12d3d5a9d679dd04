// The planar lookup's result and its positions' gradient (planar.h). A task takes a train.
#pragma once

#include "kernels_cpu/cost_volume/planar.h"

namespace percept::cpu {

template <class Stored, class Real>
[[gnu::noinline]] void planar_dots(const dispatch::LookupInputs& in, const Train<Real>& train,
                                   dispatch::Edge images, int level, ChannelRange group,
                                   TrainPoints<Real>& points) {
  const dispatch::View<4>& map = in.levels[level];
  Real* dots = points.values;
  if (images.is_void()) return (void)std::fill_n(dots, kMostTrainPoints, Real(0));
  auto* picked = reinterpret_cast<Stored*>(points.picked);
  for (std::int64_t c = group.begin, last = group.end - 1; c <= last; ++c) {
    train.pick(map.at<const Stored>(images.map, c), points.offsets, picked);
    for (int p = 0; p < train.count; p += kLanes<Real>) {
      const Vec<Real> query = train.template features<Stored>(in.f1, images.query, c, p);
      train.for_each_vector(p, [&](int at, const auto& inside) {
        const Vec<Real> sum =
            mul_add(query, load(picked + at), c > group.begin ? load(dots + at) : Real(0));
        store(dots + at, c == last ? inside(sum) : sum);
      });
    }
  }
}

// Calls use(Stored{}, train, edge, centre, level, dots), with the levels and groups in order. The
// centres count on from group to group, as in `volume`.
template <class Real, class Use>
void for_each_train(const dispatch::LookupInputs& in, const dispatch::View<7>& volume,
                    dispatch::Context& context, const Use& use) {
  const Trains trains(in, volume);
  const std::int64_t centres = in.position.size[1], groups = groups_of(in, volume);
  const std::int64_t per_group = in.f1.size[1] / groups;
  Tasks tasks(context, in.position.size[0] * trains.count(), trains.cost(in) * in.f1.size[1]);
  const auto scratch = tasks.scratch<char>(sizeof(TrainPoints<Real>));
  tasks.run([&](std::int64_t task, int worker) {
    auto& points = *reinterpret_cast<TrainPoints<Real>*>(scratch[worker]);
    const std::int64_t edge = task / trains.count();
    const dispatch::Edge images = in.edges[edge];
    const TrainPlace place = trains[task % trains.count()];
    for (int centre = 0; centre < centres; ++centre) {
      for (int level = 0; level < in.level_count; ++level) {
        const Train<Real> train(in, place, edge, centre, level);
        train.locate(in.levels[level], points.offsets);
        with_stored<Real>(in.f1.dtype, [&]<class Stored>(Stored type) {
          for (std::int64_t g = 0; g < groups; ++g) {
            planar_dots<Stored>(in, train, images, level, {g * per_group, (g + 1) * per_group},
                                points);
            use(type, train, edge, g * centres + centre, level, points.values);
          }
        });
      }
    }
  });
}

template <class Real>
void planar_lookup(const dispatch::LookupArgs& args, dispatch::Context& context) {
  using V = Vec<Real>;
  const auto blend = [&]<class Stored>(Stored, const Train<Real>& train, std::int64_t edge,
                                       std::int64_t centre, int level, const Real* dots) {
    const int right = train.pitch, below = train.columns * train.pitch;
    const auto scale = static_cast<Real>(args.scale);
    for (int p = 0; p < train.count; p += kLanes<Real>) {
      const V fy = load(train.fy + p), fx = load(train.fx + p);
      const V upper = (V(1) - fy) * scale, lower = fy * scale;
      const auto along = [&](const Real* dot) {
        return mul_add(load(dot + right), fx, load(dot) * (V(1) - fx));
      };
      train.template for_each_tap<Stored>(
          args.out, edge, centre, level, p, [&](int corner, Stored* tap) {
            store(tap, mul_add(along(dots + corner + below), lower, along(dots + corner) * upper),
                  train.count - p, args.out.stride[6]);
          });
    }
  };
  for_each_train<Real>(args, args.out, context, blend);
}

template <class Real>
void planar_slopes(const dispatch::LookupPositionGradArgs& args, dispatch::Context& context) {
  using V = Vec<Real>;
  const auto add = [&]<class Stored>(Stored, const Train<Real>& train, std::int64_t edge,
                                     std::int64_t centre, int level, const Real* dots) {
    const int right = train.pitch, below = train.columns * train.pitch;
    const auto scale = static_cast<Real>(args.scale / args.strides[level].value);
    const std::int64_t own =
        centre < args.position.size[1] ? centre : centre % args.position.size[1];
    const bool adds = args.adds || level > 0 || centre > own;
    for (int p = 0; p < train.count; p += kLanes<Real>) {
      const int count = train.count - p;
      V slopes[] = {Real(0), Real(0)};
      const auto add_tap = [&](int corner, const Stored* tap) {
        const V grad = load(tap, count, args.grad.stride[6]);
        const Real* dot = dots + corner;
        const auto slope = [&](int along, int across, V fraction) {
          const V near = load(dot + along) - load(dot);
          return mul_add(load(dot + across + along) - load(dot + across) - near, fraction, near);
        };
        slopes[0] = mul_add(grad, slope(right, below, load(train.fy + p)), slopes[0]);
        slopes[1] = mul_add(grad, slope(below, right, load(train.fx + p)), slopes[1]);
      };
      if (!args.edges[edge].is_void())
        train.template for_each_tap<const Stored>(args.grad, edge, centre, level, p, add_tap);
      for (const int axis : {0, 1}) {
        Real* out = args.grad_position.at<Real>(edge, own, axis, train.y, train.x) + p;
        const V before = adds ? load(out, count) : V(0);
        store(out, mul_add(slopes[axis], V(scale), before), count);
      }
    }
  };
  for_each_train<Real>(args, args.grad, context, add);
}

}  // namespace percept::cpu
