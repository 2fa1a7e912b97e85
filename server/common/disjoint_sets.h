// Union-find over indices. A set goes by its lowest index.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace starfeed {

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t first_of(size_t index) {
    while (parents_[index] != index) index = parents_[index] = parents_[parents_[index]];
    return index;
  }

  void join(size_t one, size_t other) {
    const auto [low, high] = std::minmax({first_of(one), first_of(other)});
    parents_[high] = low;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace starfeed
