// The targets under shape completion, put together from three sets of plain ones.
#pragma once

#include "kernels/targets/stardist/distances_and_prob.h"

namespace starfeed::stardist {

// Thread-safe. The constructor's arguments must outlive it.
class ShapeCompletion {
 public:
  ShapeCompletion(const Spec& spec, const RayTable& table, ThreadPool& pool);

  void make(const LabelPatch& patch, Packed& out, StageTimer timer);

 private:
  struct Scratch {
    Buffer<Run> runs;
    ComponentFinder finder;
    Buffer<int32_t> cleared;
    Buffer<int32_t> cropped;
    Packed of_cleared;
    std::vector<int32_t> ranks;
  };

  void clear_cut_components(const LabelPatch& patch, Scratch& scratch) const;

  const Spec& spec_;
  const Spec inner_spec_;
  DistancesAndProb whole_;
  DistancesAndProb inner_;
  ObjectPool<Scratch> scratch_;
};

}  // namespace starfeed::stardist
