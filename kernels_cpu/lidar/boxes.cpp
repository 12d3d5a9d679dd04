// Box overlaps and suppression on the CPU. One box meets a list: a vector of circles at a time
// picks the few that are near, and those are gathered until they fill a vector for the exact
// overlap.
//
// Suppression compares a box only with those that have been kept around it. A batch of boxes meets
// the earlier batches' on all threads; its survivors then meet each other in order.
#include "kernels_common/lidar/boxes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "kernels_cpu/lidar/districts.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::box_iou_stub;
using dispatch::nms_stub;
using Box = dispatch::Box<double>;
using V = Vec<double>;

constexpr int kStep = kLanes<double>, kFields = sizeof(Box) / sizeof(double);

// field(i) gives a V for the i-th member.
template <class Field>
PERCEPT_INLINE dispatch::Box<V> boxes_of(const Field& field) {
  return {field(0), field(1), field(2), field(3), field(4), field(5), field(6)};
}

// Member by member, with boxes that are near nothing after the last.
class BoxList {
 public:
  BoxList(std::int64_t capacity, dispatch::Context& context)
      : pitch_(capacity + kStep), fields_(context.scratch<double>(kFields * pitch_)) {
    std::fill_n(fields_, kFields * pitch_, NAN);
  }

  void set(int index, const Box& box) const {
    const auto members = std::bit_cast<std::array<double, kFields>>(box);
    for (int i = 0; i < kFields; ++i) fields_[i * pitch_ + index] = members[i];
  }

  // Calls found(index) for the boxes near `box`, from `begin` to the last, until it returns true.
  template <class Found>
  PERCEPT_INLINE bool any_near(const dispatch::Box<V>& box, int begin, int end,
                               const Found& found) const {
    for (int first = begin; first < end; first += kStep) {
      const auto near =
          box.is_near(boxes_of([&](int i) { return load(fields_ + i * pitch_ + first); }));
      for (unsigned lanes = lane_bits(near); lanes != 0; lanes &= lanes - 1) {
        if (found(first + std::countr_zero(lanes))) return true;
      }
    }
    return false;
  }

  // The same with found(index, iou), for those that are `wanted(index)`.
  template <class Wanted, class Found>
  bool any_overlap(const dispatch::Box<V>& box, int begin, int end, const Wanted& wanted,
                   const Found& found) const {
    int waiting[kStep], count = 0;
    const auto measure = [&] {
      double lanes[kFields][kStep], ious[kStep];
      for (int lane = 0; lane < kStep; ++lane) {
        for (int i = 0; i < kFields; ++i)
          lanes[i][lane] = fields_[i * pitch_ + waiting[std::min(lane, count - 1)]];
      }
      store(ious, iou_of(box, boxes_of([&](int i) { return load(lanes[i]); })));
      for (int lane = 0; lane < count; ++lane) {
        if (found(waiting[lane], ious[lane])) return true;
      }
      count = 0;
      return false;
    };
    return any_near(box, begin, end,
                    [&](int index) {
                      waiting[count] = index;
                      count += wanted(index);
                      return count == kStep && measure();
                    }) ||
           (count > 0 && measure());
  }

 private:
  std::int64_t pitch_;
  double* fields_;
};

dispatch::Box<V> broadcast(const Box& box) {
  return boxes_of(
      [members = std::bit_cast<std::array<double, kFields>>(box)](int i) { return V(members[i]); });
}

void box_iou(const dispatch::BoxIouArgs& args, dispatch::Context& context) {
  const auto columns = static_cast<int>(args.out.size[1]);
  const auto box_at = [](const double* rows, std::int64_t row) {
    return dispatch::box_from([&](int i) { return rows[5 * row + i]; });
  };
  const BoxList others(columns, context);
  Tasks(context, columns, 32).run([&](std::int64_t i, int) {
    others.set(static_cast<int>(i), box_at(args.b, i));
  });
  with_real(args.out.dtype, [&]<class Real>(Real) {
    Tasks(context, args.out.size[0], 32 + std::int64_t{4} * columns)
        .run([&](std::int64_t row, int) {
          Real* out = args.out.at<Real>(row);
          std::fill_n(out, columns, Real(0));
          others.any_overlap(
              broadcast(box_at(args.a, row)), 0, columns, [](int) { return true; },
              [&](int column, double iou) {
                out[column] = static_cast<Real>(iou);
                return false;
              });
        });
  });
}

void nms(const dispatch::NmsArgs& args, dispatch::Context& context) {
  constexpr int kBatch = 256;
  const int count = args.count();
  Box* boxes = context.scratch<Box>(count);
  Tasks(context, count, 64).run([&](std::int64_t i, int) {
    boxes[i] = args.box(args.order[i], read_element<double>);
  });

  // A district's part of the list has room for all its boxes. Those of earlier batches come first.
  struct Part {
    int begin, settled, end;
  };
  const Districts districts(std::span(boxes, count), context);
  int* homes = context.scratch<int>(count);
  const std::span parts(context.scratch<Part>(districts.count()), districts.count());
  std::ranges::fill(parts, Part{});
  for (int i = 0; i < count; ++i) ++parts[homes[i] = districts.of(boxes[i])].end;
  for (int begin = 0; Part & part : parts) begin += std::exchange(part, {begin, begin, begin}).end;

  const BoxList kept(count, context);
  auto* indices = context.scratch<std::int64_t>(count);
  const auto is_suppressed = [&](std::int64_t place, int Part::*from) {
    const auto is_rival = [&](int other) {
      return args.labels == nullptr ||
             args.labels[indices[other]] == args.labels[args.order[place]];
    };
    const auto box = broadcast(boxes[place]);
    return districts.any_around(boxes[place], homes[place], [&](int district) {
      const Part& part = parts[district];
      if (!args.has_boxes()) return kept.any_near(box, part.*from, part.end, is_rival);
      return kept.any_overlap(box, part.*from, part.end, is_rival,
                              [&](int, double iou) { return args.exceeds(iou); });
    });
  };
  int total = 0;
  for (int first = 0; first < count; first += kBatch) {
    const int size = std::min(kBatch, count - first);
    bool lost[kBatch];
    Tasks(context, size, 256 + total / districts.count()).run([&](std::int64_t i, int) {
      lost[i] = args.is_spare(args.order[first + i], read_element<double>) ||
                is_suppressed(first + i, &Part::begin);
    });
    for (int place = first; place < first + size; ++place) {
      if (lost[place - first] || is_suppressed(place, &Part::settled)) continue;
      const int slot = parts[homes[place]].end++;
      districts.keep(boxes[place], homes[place]);
      kept.set(slot, boxes[place]);
      args.kept[total++] = indices[slot] = args.order[place];
    }
    for (const int home : std::span(homes + first, size)) parts[home].settled = parts[home].end;
  }
  std::fill(args.kept + total, args.kept + count, -1);
  args.kept[count] = total;
}

}  // namespace

PERCEPT_REGISTER_CPU(box_iou_stub, box_iou);
PERCEPT_REGISTER_CPU(nms_stub, nms);

}  // namespace percept::cpu
