// The gPb contour detector and its stages. docs/contours.md defines them.
#pragma once

#include <ATen/core/Tensor.h>
#include <percept/export.h>

#include <cstdint>
#include <tuple>

namespace percept {

struct Contours {
  at::Tensor thin;          // [H, W]
  at::Tensor oriented;      // [8, H, W]
  at::Tensor textons;       // [H, W], int32
  at::Tensor eigenvectors;  // [n, H, W]
};

// `image` is [3, H, W] or [1, H, W], uint8 or floating in [0, 1]. Without `spectral` it stops at
// mPb; without `sigmoid` the strengths are not mapped to [0, 1].
PERCEPT_API Contours gpb(const at::Tensor& image, std::int64_t textons = 64,
                         std::int64_t eigenvectors = 16, bool spectral = true,
                         std::int64_t seed = 0, bool sigmoid = true);

// points [N, F] -> labels [N] and centres [clusters, F], fitted on a share `sample` of the points.
PERCEPT_API std::tuple<at::Tensor, at::Tensor> kmeans(const at::Tensor& points,
                                                      std::int64_t clusters,
                                                      std::int64_t iterations = 10,
                                                      double sample = 1, std::int64_t seed = 0);

// Integer labels [H, W] -> [8, H, W]. `sigma` smooths the histograms, in bins.
PERCEPT_API at::Tensor half_disc_gradients(const at::Tensor& labels, std::int64_t bins,
                                           std::int64_t radius, double sigma = 0);

// [..., 8, H, W] -> the same shape.
PERCEPT_API at::Tensor parabola_smooth(const at::Tensor& cues, std::int64_t radius);

// [8, H, W] -> [H, W].
PERCEPT_API at::Tensor oriented_nms(const at::Tensor& oriented);

// Contour strengths [H, W] -> the affinity [40, H, W].
PERCEPT_API at::Tensor intervening_contour(const at::Tensor& strength);

// The affinity -> eigenvalues [count] and eigenvectors [count, H, W], without the constant one.
// Throws if it does not reach `tolerance`.
PERCEPT_API std::tuple<at::Tensor, at::Tensor> ncut_eigenvectors(const at::Tensor& affinity,
                                                                 std::int64_t count = 16,
                                                                 double tolerance = 1e-2,
                                                                 std::int64_t max_iterations = 100);

// A bool mask [H, W] -> its skeleton.
PERCEPT_API at::Tensor skeletonize(const at::Tensor& mask);

}  // namespace percept
