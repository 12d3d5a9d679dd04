// Knyazev's LOBPCG with a multigrid preconditioner, started from the coarser levels' solutions.
//
// The basis is three blocks: the vectors X, their last moves P and their preconditioned residuals
// W. Only W is new in an iteration, so only its products are summed over the graph; the others
// follow from the small matrices of the iteration before. Those are in double, on the host. Column
// 0 of X is the constant vector, and stays as it is.
#include "aten_ext/contour/lobpcg.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "aten_ext/bridge.h"
#include "aten_ext/contour/multigrid.h"
#include "dispatch/arithmetic.h"

namespace percept::aten {
namespace {

using at::Tensor;

constexpr int kRestartAfter = 8;  // iterations; most images need fewer

// The small matrices are held as pairs [2, n, n]: S' L S, and S' D S.
Tensor transformed(const Tensor& pair, const Tensor& by) { return by.t().matmul(pair).matmul(by); }

// The columns from `fixed` on, less their parts along the D-orthonormal ones before them.
Tensor complement(const Tensor& pair, std::int64_t fixed) {
  const std::int64_t others = pair.size(1) - fixed;
  return at::cat(
      {-pair[1].narrow(0, 0, fixed).narrow(1, fixed, others), at::eye(others, pair.options())});
}

Tensor inverse_roots(const Tensor& squares) {
  return at::where(squares > 1e-60, squares.rsqrt(), 0.0);
}

// The coefficients of the `width` lowest Ritz vectors. Directions that float32 cannot tell from the
// others are left out.
Tensor ritz_vectors(const Tensor& pair, std::int64_t fixed, std::int64_t width) {
  constexpr double kLost = 1e-4;  // a squared length, where each column had 1
  const Tensor rest = complement(pair, fixed) * inverse_roots(pair[1].diagonal().slice(0, fixed));
  const auto [sizes, directions] = at::linalg_eigh(transformed(pair[1], rest));
  const std::int64_t lost =
      std::min((sizes < kLost).sum().item<std::int64_t>(), pair.size(1) - width);
  const Tensor identity = at::eye(pair.size(1), fixed, pair.options());
  const Tensor orthonormal = at::cat(
      {identity.slice(1, 1), rest.mm((directions * inverse_roots(sizes)).slice(1, lost))}, 1);
  const Tensor lowest =
      std::get<1>(at::linalg_eigh(transformed(pair[0], orthonormal))).slice(1, 0, width - 1);
  return at::cat({identity.slice(1, 0, 1), orthonormal.mm(lowest)}, 1);
}

// What errors are relative to: the values, were it not that one may be 0.
Tensor scales_of(const Tensor& values) { return values + 1e-4 * values[-1] + 1e-8; }

class Lobpcg {
 public:
  // Column 0 of `start` is replaced.
  Lobpcg(const Multigrid& grid, int level, const Tensor& start)
      : grid_(grid),
        level_(level),
        width_(start.size(1)),
        blocks_{start, grid.empty_block(level), grid.empty_block(level)},
        spare_{grid.empty_block(level), grid.empty_block(level)} {
    start.select(1, 0).fill_(grid.mass(level).sum(at::kDouble).rsqrt());
    restart();
  }

  // Forgets P, and measures X afresh: the small matrices drift from the blocks, which are float32.
  void restart() {
    const Tensor pair = products_of_last(1);
    advance(pair, ritz_vectors(pair, 1, width_));
  }

  const Tensor& vectors() const { return blocks_[0]; }
  Tensor values() const { return known_[0].diagonal().slice(0, 0, width_); }

  // Returns the largest error that the first `count` vectors had before.
  double iterate(int count) {
    grid_.precondition(level_, blocks_[0], values().to(vectors().options()).contiguous(),
                       blocks_[2], spare_);
    const Tensor fresh = products_of_last(3);
    fresh.select(2, 0).zero_(), fresh.select(1, 2 * width_).zero_();  // the constant's is noise
    const Tensor pair =
        at::cat({at::cat({known_, fresh.slice(1, 0, 2 * width_).mT()}, 1), fresh}, 2);

    // W is close to the error itself, and what lies along X is no error of the block. Nor
    // can an error have more energy than its vector, though W may where the graph is in pieces.
    const Tensor energies =
        transformed(pair[0], complement(pair, width_).slice(1, width_)).diagonal();
    const Tensor scales = scales_of(values());
    const auto squared =
        (energies.minimum(values().abs()) / scales).slice(0, 1, count + 1).max().item<double>();
    advance(pair, ritz_vectors(pair, width_, width_));
    return std::sqrt(std::abs(squared));
  }

 private:
  dispatch::Basis basis(std::int64_t count) const {
    return {{blocks_[0].const_data_ptr<float>(), blocks_[1].const_data_ptr<float>(),
             blocks_[2].const_data_ptr<float>()},
            static_cast<int>(count),
            static_cast<int>(width_),
            vectors().size(0)};
  }

  // The columns of the pair for the last of `count` blocks.
  Tensor products_of_last(int count) const {
    grid_.multiply(level_, blocks_[count - 1], spare_[0]);
    const Tensor sums =
        empty_result({count * width_, 2, width_}, vectors().options().dtype(at::kDouble));
    run(dispatch::gram_stub, sums,
        {basis(count), spare_[0].const_data_ptr<float>(),
         grid_.mass(level_).const_data_ptr<float>(), sums.mutable_data_ptr<double>()});
    Tensor columns = sums.cpu().transpose(0, 1);
    const Tensor square = columns.slice(1, -width_);
    square.copy_((square + square.mT()) / 2);
    return columns;
  }

  // X becomes S ritz, and P the part of that which is not from X.
  void advance(const Tensor& pair, const Tensor& ritz) {
    Tensor moves = ritz.clone();
    moves.slice(0, 0, width_).zero_();
    moves.mul_(inverse_roots(transformed(pair[1], moves).diagonal().clamp_min(1e-20)));
    const Tensor both = at::cat({ritz, moves}, 1).to(at::kFloat).contiguous();
    known_ = transformed(pair, both.to(at::kDouble));
    const Tensor coefficients = both.to(vectors().device());
    run(dispatch::combine_stub, coefficients,
        {basis(ritz.size(0) / width_),
         coefficients.const_data_ptr<float>(),
         {spare_[0].mutable_data_ptr<float>(), spare_[1].mutable_data_ptr<float>()}});
    std::swap(blocks_[0], spare_[0]), std::swap(blocks_[1], spare_[1]);
  }

  const Multigrid& grid_;
  int level_;
  std::int64_t width_;
  Tensor blocks_[3], spare_[2];  // X, P and W
  Tensor known_;                 // the pair of X and P
};

// The error that a move of the values betrays, or 0 if rounding could explain the move. Where there
// are more tiny values than columns, `iterate` sees too little of it, or spoils its own last step.
double error_of_move(const Tensor& before, const Tensor& after, int count) {
  constexpr double kUsualMove = 3;  // at most, in squared errors
  constexpr double kRounding = 1e-8, kRelativeRounding = 3e-4;
  const Tensor moves = ((after - before).abs() - kRounding) / scales_of(after);
  const auto largest = moves.slice(0, 1, count + 1).max().item<double>();
  return largest > kRelativeRounding ? std::sqrt(largest / kUsualMove) : 0;
}

// The first `count` of the last dimension, and zeros where there are fewer.
Tensor leading(const Tensor& tensor, std::int64_t count) {
  std::vector<std::int64_t> shape = tensor.sizes().vec();
  shape.back() = count;
  Tensor result = tensor.new_zeros(shape, at::kFloat);
  result.slice(-1, 0, tensor.size(-1)).copy_(tensor.slice(-1, 0, count));
  return result;
}

}  // namespace

Eigenpairs lowest_eigenpairs(const Tensor& affinity, const Goal& goal) {
  // The last wanted vector converges at a rate set by its gap to the first one beyond the block.
  const int width = std::max(16, dispatch::round_up(1 + goal.count + goal.count / 4 + 2, 8));
  const Multigrid grid(affinity, width);
  const at::Device device = affinity.device();
  Eigenpairs found{leading(grid.dense_values(), width),
                   leading(grid.dense_vectors(), width).to(device)};
  std::int64_t known = std::min<std::int64_t>(grid.dense_values().size(0), width);

  for (int level = grid.coarsest() - 1; level >= 0; --level) {
    Tensor start =
        grid.refine(level, found.vectors, found.values.to(affinity.options()).contiguous());
    if (known < width) {
      const Tensor missing = start.slice(1, std::exchange(known, width));
      missing.copy_(at::randn(missing.sizes(), at::detail::createCPUGenerator(0), at::kFloat));
    }
    Lobpcg solver(grid, level, start);
    // A coarse level's vectors are no better than its staircases allow, however long it iterates.
    const int most = level == 0 ? goal.max_iterations : level == 1 ? 3 : 1;
    double milestone = INFINITY;
    int stalled = 0;
    found.iterations = 0;
    do {
      if (found.iterations % kRestartAfter == kRestartAfter - 1) solver.restart();
      const Tensor before = solver.values();
      found.error = solver.iterate(goal.count);
      if (level == 0 && found.error <= goal.tolerance) {
        solver.restart();
        found.error = std::max(found.error, error_of_move(before, solver.values(), goal.count));
      }
      if (found.error < milestone / 2) milestone = found.error, stalled = 0;
    } while (++found.iterations < most && found.error > goal.tolerance &&
             ++stalled <= goal.patience);
    found.values = solver.values(), found.vectors = solver.vectors();
  }
  found.values = found.values.narrow(0, 1, goal.count).clamp_min(0).to(affinity.options());
  const Tensor planes =
      empty_result({goal.count, affinity.size(1), affinity.size(2)}, affinity.options());
  planes.flatten(1).copy_(found.vectors.narrow(1, 1, goal.count).t());
  found.vectors = planes;
  return found;
}

}  // namespace percept::aten
