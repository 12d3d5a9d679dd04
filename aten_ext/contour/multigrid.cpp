#include "aten_ext/contour/multigrid.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <numeric>

#include "aten_ext/contour/stage.h"
#include "dispatch/arithmetic.h"

namespace percept::aten {
namespace {

using at::Tensor;
using Floats = std::vector<float>;

constexpr int kDenseWidths = 8;  // the coarsest level has at most this many nodes per column
constexpr int kSmoothingSteps = 2;

// A wide stencil's spectrum ends near 1, and a coarse graph's nearer to 2.
constexpr float kPixelDamping = 0.95F, kCoarseDamping = 0.8F;

// A smooth vector has this much more energy as a staircase over the groups, so the coarse
// correction falls short by as much. Either gain must stay below 2.
constexpr float kPixelGain = 1.7F, kCoarseGain = 1.5F;

template <class T>
Tensor copied_to(at::Device device, const std::vector<T>& values) {
  return at::from_blob(const_cast<T*>(values.data()), {std::ssize(values)},
                       c10::CppTypeToScalarType<T>::value)
      .to(at::TensorOptions(device), /*non_blocking=*/false, /*copy=*/true);
}

const float* floats(const Tensor& tensor) { return tensor.const_data_ptr<float>(); }

// A node without links has nothing to solve, and must not get an infinite step.
Floats jacobi_steps(Floats degrees, const Floats& mass, float damping) {
  for (std::size_t i = 0; i < degrees.size(); ++i) {
    degrees[i] = damping / (degrees[i] > 1e-10F * mass[i] ? degrees[i] : mass[i]);
  }
  return degrees;
}

}  // namespace

Multigrid::Matrix::Matrix(const SparseRows& rows, at::Device device)
    : starts(copied_to(device, rows.starts)),
      columns(copied_to(device, rows.columns)),
      weights(copied_to(device, rows.weights)) {}

Multigrid::Multigrid(const Tensor& affinity, int width)
    : affinity_(affinity), degree_(empty_planes(1, affinity).flatten()), width_(width) {
  const at::Device device = affinity.device();
  dispatch::CellArgs cells{{image_size(affinity), floats(affinity)},
                           degree_.mutable_data_ptr<float>(),
                           nullptr,
                           nullptr};
  Tensor parts = empty_result({cells.pixels()}, affinity.options().dtype(at::kByte));
  Tensor links = empty_result({cells.cells().pixels(), sizeof *cells.links}, parts.options());
  const auto point_to_results = [&] {
    cells.part = parts.mutable_data_ptr<std::uint8_t>();
    cells.links = static_cast<dispatch::CellLinks*>(links.mutable_data_ptr());
  };
  point_to_results();
  run(dispatch::cells_stub, affinity, cells);
  parts = parts.cpu(), links = links.cpu();
  point_to_results();

  const Tensor degree = degree_.cpu();
  Floats mass(floats(degree), floats(degree) + degree.numel());
  for (float& value : mass) value += 1;
  Floats step =
      jacobi_steps({floats(degree), floats(degree) + degree.numel()}, mass, kPixelDamping);
  levels_.push_back({copied_to(device, mass), copied_to(device, step), {}, {}, {}, {}});

  for (Graph graph; std::ssize(mass) > kDenseWidths * width;) {
    Coarsening next = levels_.size() == 1 ? coarsen_pixels(cells) : coarsen(graph);
    graph = std::move(next.graph);
    Floats coarse_mass(graph.size());
    for (std::size_t i = 0; i < mass.size(); ++i) coarse_mass[next.groups[i]] += mass[i];
    Floats coarse_step = jacobi_steps(graph.degrees(), coarse_mass, kCoarseDamping);

    // Right-hand sides are kept times their level's step, which is also their first Jacobi iterate.
    SparseRows gather = members_of(next.groups, graph.size());
    gather.weights.reserve(mass.size());
    for (const int node : gather.columns)
      gather.weights.push_back(coarse_step[next.groups[node]] / step[node]);
    Level& fine = levels_.back();
    fine.gather = {gather, device};
    fine.spread.columns = copied_to(device, next.groups);
    fine.spread.weights = fine.mass.new_ones(fine.mass.sizes());
    fine.spread.starts = at::arange(std::ssize(mass) + 1, fine.gather.starts.options());

    mass = std::move(coarse_mass), step = std::move(coarse_step);
    levels_.push_back(
        {copied_to(device, mass), copied_to(device, step), {graph, device}, {}, {}, {}});
    for (int i = 0; i < 5; ++i) levels_.back().work.push_back(empty_block(coarsest()));
  }
  solve_densely(mass, step);
}

void Multigrid::solve_densely(const Floats& mass, const Floats& step) {
  const std::int64_t nodes = std::ssize(mass);
  const Tensor identity =
      at::eye(nodes, dispatch::round_up(std::max<std::int64_t>(nodes, 16), 8), affinity_.options());
  const Tensor product = identity.new_empty(identity.sizes());
  multiply(coarsest(), identity, product);
  // In double, the rows of L sum to 0 again.
  const Tensor laplacian = product.narrow(1, 0, nodes).cpu().to(at::kDouble);
  laplacian.diagonal().sub_(laplacian.sum(1));
  const Tensor scale = copied_to(at::kCPU, mass).to(at::kDouble).rsqrt().unsqueeze(1);
  std::tie(dense_values_, dense_vectors_) = at::linalg_eigh(scale * laplacian * scale.t());
  dense_vectors_.mul_(scale);
  if (coarsest() == 0) return;

  const Tensor inverses = at::where(dense_values_ > 1e-12, dense_values_.reciprocal(), 0.0);
  inverses[0].zero_();
  const Tensor inverse =
      (dense_vectors_ * inverses).mm(dense_vectors_.t()).div_(copied_to(at::kCPU, step));
  inverse_.weights = inverse.to(affinity_.options());
  inverse_.columns = at::arange(nodes, affinity_.options().dtype(at::kInt)).repeat({nodes});
  inverse_.starts = at::arange(0, nodes * nodes + 1, nodes, affinity_.options().dtype(at::kLong));
}

Tensor Multigrid::empty_block(int level) const {
  return empty_result({mass(level).size(0), width_}, affinity_.options());
}

dispatch::BlockUpdate Multigrid::update(const Tensor& x, const Tensor& out) const {
  return {floats(x), out.mutable_data_ptr<float>(), static_cast<int>(x.size(1))};
}

void Multigrid::apply(const Matrix& matrix, const dispatch::BlockUpdate& update,
                      bool is_laplacian) const {
  run(dispatch::sparse_product_stub, affinity_,
      {update, matrix.starts.size(0) - 1, matrix.starts.const_data_ptr<std::int64_t>(),
       matrix.columns.const_data_ptr<std::int32_t>(), floats(matrix.weights), is_laplacian});
}

void Multigrid::apply_laplacian(int level, const dispatch::BlockUpdate& update) const {
  if (level > 0) return apply(levels_[level].links, update, true);
  run(dispatch::stencil_product_stub, affinity_,
      {update, {image_size(affinity_), floats(affinity_)}, floats(degree_)});
}

void Multigrid::multiply(int level, const Tensor& x, const Tensor& out) const {
  dispatch::BlockUpdate product = update(x, out);
  product.scale = -1;
  apply_laplacian(level, product);
}

dispatch::BlockUpdate Multigrid::eigen_step(int level, const Tensor& x, const Tensor& values,
                                            const Tensor& out) const {
  dispatch::BlockUpdate step = update(x, out);
  step.row_scale = floats(levels_[level].step);
  step.mass = floats(mass(level)), step.values = floats(values);
  return step;
}

Tensor Multigrid::refine(int level, const Tensor& coarse, const Tensor& values) const {
  Tensor fine = empty_block(level), next = empty_block(level);
  apply(levels_[level].spread, update(coarse, fine), false);
  for (int i = 0; i < kSmoothingSteps; ++i, std::swap(fine, next)) {
    dispatch::BlockUpdate step = eigen_step(level, fine, values, next);
    step.keep = true;
    apply_laplacian(level, step);
  }
  return fine;
}

void Multigrid::precondition(int level, const Tensor& x, const Tensor& values, const Tensor& out,
                             const Tensor (&spare)[2]) const {
  apply_laplacian(level, eigen_step(level, x, values, spare[0]));
  cycle(level, spare[0], out, spare[1]);
}

// Solves L out = b roughly, given stepped = step * b.
void Multigrid::cycle(int level, const Tensor& stepped, const Tensor& out,
                      const Tensor& spare) const {
  if (level == coarsest()) return apply(inverse_, update(stepped, out), false);
  // out = addend - step * L x, and x itself if it is kept.
  const auto relax = [&](int on, const Tensor& x, const Tensor& addend, bool keep,
                         const Tensor& result) {
    dispatch::BlockUpdate step = update(x, result);
    step.row_scale = floats(levels_[on].step), step.addend = floats(addend), step.keep = keep;
    apply_laplacian(on, step);
  };
  const Level& here = levels_[level];
  const std::vector<Tensor>& below = levels_[level + 1].work;

  relax(level, stepped, stepped, false, out);
  apply(here.gather, update(out, below[0]), false);
  cycle(level + 1, below[0], below[1], below[2]);
  if (level + 1 < coarsest()) {  // twice, or each level would lose some of the correction
    relax(level + 1, below[1], below[0], false, below[3]);
    cycle(level + 1, below[3], below[4], below[2]);
    below[1].add_(below[4]);
  }
  dispatch::BlockUpdate correction = update(below[1], spare);
  correction.scale = level == 0 ? kPixelGain : kCoarseGain, correction.addend = floats(stepped);
  apply(here.spread, correction, false);
  relax(level, spare, stepped, true, out);
}

}  // namespace percept::aten
