#include "aten_ext/contour/small_matrix.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "dispatch/arithmetic.h"

namespace percept::aten {
namespace {

// The vector that every CPU has.
using Two [[gnu::vector_size(16)]] = double;

Two two_at(const double* source) {
  Two value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

void put(double* target, Two value) { __builtin_memcpy(target, &value, sizeof value); }
void put(const double*, Two) {}

// Calls body(elements...) along the arrays, with two elements of each where it can. It may change
// those that are not const.
template <class Body, class... Double>
[[gnu::always_inline]] inline void along(int count, const Body& body, Double*... arrays) {
  int i = 0;
#pragma GCC unroll 2
  for (; i + 2 <= count; i += 2)
    [&](auto... values) { body(values...), (put(arrays + i, values), ...); }(two_at(arrays + i)...);
  if (i < count) body(arrays[i]...);
}

void add_scaled(double* target, double factor, const double* source, int count) {
  along(
      count, [=](auto& to, auto from) { to += factor * from; }, target, source);
}

double inner(const double* a, const double* b, int count) {
  return std::inner_product(a, a + count, b, 0.0);
}

// The first rows of left * right, perhaps only as far as the diagonal.
SmallMatrix product(const SmallMatrix& left, const SmallMatrix& right, int rows, bool is_lower) {
  SmallMatrix result(rows, right.columns());
  std::vector<std::pair<Two, const double*>> terms;
  for (int i = 0; i < rows; ++i) {
    terms.clear();
    for (int k = 0; k < left.columns(); ++k) {
      if (left[i][k] != 0) terms.emplace_back(Two{} + left[i][k], right[k]);
    }
    for (int j = 0; j < (is_lower ? i + 1 : right.columns()); j += SmallMatrix::kBlock) {
      Two sums[SmallMatrix::kBlock / 2] = {};
      for (const auto& [factor, row] : terms) {
#pragma GCC unroll 4
        for (std::ptrdiff_t n = 0; n < std::ssize(sums); ++n)
          sums[n] += factor * two_at(row + j + 2 * n);
      }
      __builtin_memcpy(result[i] + j, sums, sizeof sums);
    }
  }
  return result;
}

// Cholesky's U with U' U = matrix, into the upper triangle. Says whether there is one.
bool factorise(SmallMatrix& matrix) {
  const int n = matrix.rows();
  for (int k = 0; k < n; ++k) {
    if (!(matrix[k][k] > 0)) return false;
    matrix.scale_row(k, 1 / std::sqrt(matrix[k][k]));
    for (int i = k + 1; i < n; ++i) add_scaled(matrix[i] + i, -matrix[k][i], matrix[k] + i, n - i);
  }
  return true;
}

struct Tridiagonal {
  std::vector<double> diagonal, beside;
};

// Householder's reduction. Row k, right of the diagonal, is left with the v of reflection I - v v'.
Tridiagonal reduce(SmallMatrix& matrix) {
  const int n = matrix.rows();
  Tridiagonal result{std::vector<double>(n), std::vector<double>(n)};
  std::vector<double> w(n);
  for (int k = 0; k < n; ++k) {
    result.diagonal[k] = matrix[k][k];
    const int rest = n - k - 1;
    double* v = matrix[k] + k + 1;
    const double length = std::sqrt(inner(v, v, rest));
    if (length < 1e-100) continue;  // as good as reduced, and v as good as 0
    result.beside[k] = -std::copysign(length, v[0]);
    v[0] -= result.beside[k];
    const double factor = 1 / std::sqrt(length * std::abs(v[0]));
    along(
        rest, [=](auto& value) { value *= factor; }, v);

    std::fill(w.begin(), w.end(), 0);
    for (int i = 0; i < rest; ++i) add_scaled(w.data(), v[i], matrix[k + 1 + i] + k + 1, rest);
    add_scaled(w.data(), -inner(w.data(), v, rest) / 2, v, rest);
    for (int i = 0; i < rest; ++i) {
      along(
          rest, [vi = v[i], wi = w[i]](auto& to, auto vj, auto wj) { to -= vi * wj + wi * vj; },
          matrix[k + 1 + i] + k + 1, std::as_const(matrix)[k] + k + 1, std::as_const(w).data());
    }
  }
  return result;
}

struct Rotation {
  int row;  // and the next
  double cosine, sine;
};

// Implicit QR steps with Wilkinson's shift, each of which chases a bulge down an unreduced block.
std::vector<Rotation> diagonalise(Tridiagonal& matrix) {
  std::vector<double>&d = matrix.diagonal, &e = matrix.beside;
  double largest = 0;
  for (std::size_t i = 0; i < d.size(); ++i)
    largest = std::max(largest, std::abs(d[i]) + std::abs(e[i]));
  const double negligible = largest * std::numeric_limits<double>::epsilon();
  std::vector<Rotation> rotations;
  rotations.reserve(d.size() * d.size() * 3 / 2);
  for (int last = static_cast<int>(d.size()) - 1; last > 0;) {
    int first = last;
    while (first > 0 && std::abs(e[first - 1]) > negligible) --first;
    if (first == last) {
      --last;
      continue;
    }
    if (rotations.size() > 30 * d.size() * d.size())
      throw std::runtime_error("a small eigenproblem did not converge");
    const double half = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
    double x =
        d[first] - d[last] + square / (half + std::copysign(std::sqrt(half * half + square), half));
    double bulge = e[first];
    for (int k = first; k < last; ++k) {
      const double r = std::sqrt(x * x + bulge * bulge);
      const double c = r > 0 ? x / r : 1, s = r > 0 ? bulge / r : 0;
      if (k > first) e[k - 1] = r;
      const double t = s * (d[k + 1] - d[k]) + 2 * c * e[k];
      d[k] += s * t, d[k + 1] -= s * t;
      x = e[k] = c * t - e[k];
      if (k + 1 < last) bulge = s * e[k + 1], e[k + 1] *= c;
      rotations.push_back({k, c, s});
    }
  }
  return rotations;
}

}  // namespace

SmallMatrix::SmallMatrix(int rows, int columns)
    : rows_(rows),
      columns_(columns),
      pitch_(dispatch::round_up(columns, kBlock)),
      values_(rows * pitch_) {}

void SmallMatrix::scale_row(int row, double factor) {
  along(
      columns_, [=](auto& value) { value *= factor; }, (*this)[row]);
}

void SmallMatrix::append(const double* row) {
  values_.resize(values_.size() + pitch_);
  std::copy_n(row, columns_, (*this)[rows_++]);
}

void SmallMatrix::append(const SmallMatrix& below) {
  values_.insert(values_.end(), below.values_.begin(), below.values_.end());
  rows_ += below.rows_;
}

SmallMatrix SmallMatrix::transposed() const {
  SmallMatrix result(columns_, rows_);
  for (int i = 0; i < rows_; ++i) {
    for (int j = 0; j < columns_; ++j) result[j][i] = (*this)[i][j];
  }
  return result;
}

SmallMatrix operator*(const SmallMatrix& left, const SmallMatrix& right) {
  return product(left, right, left.rows(), false);
}

SmallMatrix transformed(const SmallMatrix& symmetric, const SmallMatrix& vectors) {
  SmallMatrix result = product(vectors, (vectors * symmetric).transposed(), vectors.rows(), true);
  for (int i = 0; i < result.rows(); ++i) {
    for (int j = 0; j < i; ++j) result[j][i] = result[i][j];
  }
  return result;
}

std::vector<double> squared_lengths(const SmallMatrix& symmetric, const SmallMatrix& vectors,
                                    int count) {
  const SmallMatrix products = product(vectors, symmetric, count, false);
  std::vector<double> lengths(count);
  for (int i = 0; i < count; ++i) lengths[i] = inner(products[i], vectors[i], vectors.columns());
  return lengths;
}

std::optional<SmallMatrix> orthonormalised(SmallMatrix vectors, SmallMatrix gram, double least) {
  SmallMatrix lowered = gram;
  for (int i = 0; i < gram.rows(); ++i) lowered[i][i] -= least;
  if (!factorise(lowered) || !factorise(gram)) return std::nullopt;
  for (int i = 0; i < vectors.rows(); ++i) {
    for (int k = 0; k < i; ++k) add_scaled(vectors[i], -gram[k][i], vectors[k], vectors.columns());
    vectors.scale_row(i, 1 / gram[i][i]);
  }
  return vectors;
}

// The rotations and reflections are undone last to first, and so only on the wanted vectors.
SmallEigenpairs lowest_of(SmallMatrix symmetric, int count) {
  const int n = symmetric.rows();
  Tridiagonal reduced = reduce(symmetric);
  const std::vector<Rotation> rotations = diagonalise(reduced);
  if (!std::ranges::all_of(reduced.diagonal, [](double value) { return std::isfinite(value); }))
    throw std::runtime_error("a small eigenproblem is not finite");
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return reduced.diagonal[i]; });

  std::vector<double> values(count), parts(count);
  SmallMatrix columns(n, count);
  for (int j = 0; j < count; ++j) values[j] = reduced.diagonal[order[j]], columns[order[j]][j] = 1;
  for (auto it = rotations.rbegin(); it != rotations.rend(); ++it) {
    const auto turn_back = [c = it->cosine, s = it->sine](auto& upper, auto& lower) {
      const auto a = upper, b = lower;
      upper = c * a - s * b, lower = s * a + c * b;
    };
    along(count, turn_back, columns[it->row], columns[it->row + 1]);
  }
  for (int k = n - 2; k >= 0; --k) {
    std::fill(parts.begin(), parts.end(), 0);
    for (int i = k + 1; i < n; ++i) add_scaled(parts.data(), symmetric[k][i], columns[i], count);
    for (int i = k + 1; i < n; ++i) add_scaled(columns[i], -symmetric[k][i], parts.data(), count);
  }
  return {std::move(values), columns.transposed()};
}

}  // namespace percept::aten
