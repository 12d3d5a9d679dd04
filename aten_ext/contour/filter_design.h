// The taps of gPb's filters, row by row. Each is balanced: its mean is 0, and its absolute sum 1.
#pragma once

#include <vector>

namespace percept::aten {

struct Filters {
  int radius;
  std::vector<std::vector<double>> taps;
};

// Eight even filters, eight odd ones and a centre-surround.
Filters texton_filters(double sigma);

// The derivative of a Gaussian across each orientation.
Filters derivative_filters();

}  // namespace percept::aten
