// The plans of some samples, and the images that they read.
#pragma once

#include <vector>

#include "server/image/source_image.h"

namespace starfeed {

struct BatchPlan {
  std::vector<const SourceImage*> sources;
  std::vector<SamplePlan> samples;
  size_t first = 0;  // The first sample's place in its batch.
  // For each layer and then each view: its plans for the same samples.
  std::vector<BatchPlan> extras{};

  void add(const SourceImage* source, SamplePlan sample) {
    sources.push_back(source);
    samples.push_back(std::move(sample));
  }

  void append(const BatchPlan& other) {
    sources.insert(sources.end(), other.sources.begin(), other.sources.end());
    samples.insert(samples.end(), other.samples.begin(), other.samples.end());
    extras.resize(other.extras.size());
    for (size_t i = 0; i < extras.size(); ++i) extras[i].append(other.extras[i]);
  }
};

}  // namespace starfeed
