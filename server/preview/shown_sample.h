// One sample, as a client would get it, beside the window that it was made from.
#pragma once

#include "kernels/targets/panel.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

struct ShownSample {
  std::string name;
  Vec3 patch;
  Vec3 crop{};  // That the two images have lost on each side.
  std::vector<float> source{};
  std::vector<float> image{};
  std::vector<int64_t> labels{};  // Of the whole patch.
  SampleArrays arrays{};

  int64_t label_at(const Vec3& at) const {
    return labels[flat_index(patch, at[kZ], at[kY], at[kX])];
  }
};

// The pipeline has a batch size of 1, and float32.
ShownSample show_sample(Pipeline& pipeline, ThreadPool& pool, uint64_t number);

}  // namespace starfeed
