// Compares some of the objects with the background around them, each in one plane.
#pragma once

#include <span>
#include <vector>

#include <cmath>
#include "server/image/source_image.h"

namespace starfeed {

struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) {
    count += 1;
    sum += value;
    squares += value * value;
  }
  double mean() const { return sum / count; }
  double variance() const { return std::max(squares / count - mean() * mean(), 0.0); }
};

// Of the stored values.
struct SampledChannel {
  Moments inside;
  Moments around;  // It may be empty.
  Moments bends;   // The magnitudes of the second differences along X.
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
};

struct SampledObject {
  std::vector<SampledChannel> channels;
  bool is_coloured = false;  // Its channels differ.
  double elongation = 1;
};

struct SampledImage {
  const SourceImage& image;
  std::vector<SampledObject> objects;  // At least one.
};

// Up to 16 objects in each of up to 16 images, of any source or of that one. Throws DataError.
std::vector<SampledImage> sample_objects(std::span<const SourceImage> images,
                                         std::optional<int> source = std::nullopt);

}  // namespace starfeed
