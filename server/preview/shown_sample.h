// One sample, as a client would get it, beside the window that it was made from.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/pipeline/pipeline.h"

namespace starfeed {

// The shapes of a stream's arrays. Without StarDist's target, nothing is cropped.
stardist::Spec shown_spec(const Recipe& recipe);

// The arrays are as in a batch, but all are cropped like the image. Absent ones are empty.
struct ShownSample {
  ShownSample() = default;
  // The pipeline has a batch size of 1, and float32.
  ShownSample(Pipeline& pipeline, ThreadPool& pool, uint64_t number);

  std::string name;
  std::vector<float> source;
  std::vector<float> image;
  std::vector<float> prob;
  std::vector<float> dist_and_mask;
  std::vector<float> prob_class;
  std::vector<float> flows;
  std::vector<float> hv;
  std::vector<uint8_t> semantic;
  std::vector<float> weights;
  std::vector<int32_t> class_map;
  std::vector<int64_t> labels;
};

}  // namespace starfeed
