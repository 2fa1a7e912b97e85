// A parallel loop for the decoders. They run in the user's process, which may fork, so they keep
// no pool.
#pragma once

#include <atomic>
#include <future>
#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// Calls work(begin, end) for each `grain` of the range.
template <class Work>
void in_parallel(int begin, int end, int grain, int threads, const Work& work) {
  std::atomic<int64_t> next = begin;
  const auto run = [&] {
    for (int64_t at = next.fetch_add(grain); at < end; at = next.fetch_add(grain))
      work(static_cast<int>(at), static_cast<int>(std::min<int64_t>(end, at + grain)));
  };
  // Starting a thread takes as long as some of the work does.
  std::vector<std::future<void>> others(std::clamp((end - begin) / (4 * grain), 1, threads) - 1);
  for (auto& other : others) other = std::async(std::launch::async, run);
  run();
  for (auto& other : others) other.get();
}

}  // namespace starfeed
