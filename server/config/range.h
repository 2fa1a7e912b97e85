// A setting that varies from sample to sample.
#pragma once

namespace starfeed {

// Each sample takes a uniform value from it. A fixed number has low == high.
struct Range {
  double low;
  double high;
  bool is_logarithmic = false;  // Its logarithm is uniform instead.
};

}  // namespace starfeed
