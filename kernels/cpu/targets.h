// From a patch's labels to its packed targets.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/distance_transform.h"
#include "kernels/cpu/star_steps.h"
#include "kernels/stages.h"

namespace starfeed::cpu {

// Thread-safe. The constructor's arguments must outlive it.
class TargetMaker {
 public:
  TargetMaker(const TargetSpec& spec, const RayTable& table, ThreadPool& pool);

  struct Parts {
    bool steps = true;
    bool prob = true;
  };

  // Of the whole patch, whatever the crop. What is not among the parts is left unspecified.
  void make(std::span<const int32_t> labels, PackedTargets& out, Parts parts = {true, true},
            StageTimer timer = StageTimer());

 private:
  struct Scratch {
    GridRuns full;
    GridRuns subsampled;
    PieceFinder finder;
    std::vector<float> maxima;
    std::vector<uint32_t> by_label;
  };

  void make_steps(const GridRuns& labels, std::span<const Piece> pieces, PackedTargets& out);
  void make_prob(const GridRuns& labels, std::span<const Piece> pieces, Scratch& scratch,
                 PackedTargets& out);
  void for_each_piece(size_t count, const std::function<void(size_t)>& body);

  const TargetSpec& spec_;
  const RayTable& table_;
  ThreadPool& pool_;
  StepCounter step_counter_;
  DistanceTransform distance_transform_;
  Recycler<Scratch> scratch_;
};

}  // namespace starfeed::cpu
