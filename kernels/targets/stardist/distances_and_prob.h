// From a patch's labels to its spans, steps and `prob`, on the CPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/base/stages.h"
#include "kernels/labels/distance_transform.h"
#include "kernels/targets/stardist/star_steps.h"

namespace starfeed::stardist {

// Thread-safe. The constructor's arguments must outlive it.
class DistancesAndProb {
 public:
  DistancesAndProb(const Spec& spec, const RayTable& table, ThreadPool& pool);

  struct Parts {
    bool steps = true;
    bool prob = true;
  };

  // Of the whole patch, whatever the crop. What is not among the parts is left unspecified.
  void make(std::span<const int32_t> labels, Packed& out, Parts parts = {true, true},
            StageTimer timer = StageTimer());

 private:
  struct Scratch {
    GridRuns full;
    GridRuns subsampled;
    ComponentFinder finder;
    std::vector<float> maxima;
    std::vector<uint32_t> by_label;
  };

  void make_steps(const GridRuns& labels, std::span<const Component> components, Packed& out);
  void make_prob(const GridRuns& labels, std::span<const Component> components, Scratch& scratch,
                 Packed& out);
  void for_each_component(size_t count, const std::function<void(size_t)>& body);

  const Spec& spec_;
  const RayTable& table_;
  ThreadPool& pool_;
  RayMarcher marcher_;
  DistanceTransform distance_transform_;
  ObjectPool<Scratch> scratch_;
};

}  // namespace starfeed::stardist
