// Counts the steps that each ray takes within a component. Rays march across pixels, not along
// them: a probe has the same offset for every pixel, so one load tests it for a whole vector of
// neighbours.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/object_pool.h"
#include "kernels/base/thread_pool.h"
#include "kernels/targets/stardist/component_mask.h"
#include "kernels/targets/stardist/packed.h"
#include "kernels/targets/stardist/ray_table.h"

namespace starfeed::stardist {

// Thread-safe.
class RayMarcher {
 public:
  struct Scratch {
    ComponentMask mask;
    Buffer<int32_t> offsets;       // [ray][step], into the mask.
    std::vector<uint32_t> blocks;  // Where each block of vectors starts in mask.pixels().
  };
  // The table's shifts, as [axis][ray][step], which vectorises.
  using Shifts = std::array<std::vector<int32_t>, 3>;

  RayMarcher(const RayTable& table, ThreadPool& pool);

  // Fills the component's rows of `out.steps`, which must be sized, with `out.step_bytes` set.
  void count(const GridRuns& labels, const Component& component, Packed& out);

 private:
  const RayTable& table_;
  ThreadPool& pool_;
  Shifts shifts_;
  ObjectPool<Scratch> scratch_;
};

}  // namespace starfeed::stardist
