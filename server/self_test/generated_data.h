// Nuclei-like data for checks and benchmarks that need no files.
#pragma once

#include "server/dataset/dataset.h"

namespace starfeed {

struct GeneratedData {
  Vec3 shape{1, 512, 512};  // A depth of 1 means 2D.
  int images = 1;
  int channels = 1;
  RawValues type = Buffer<uint16_t>();  // Empty, of the pixels' type.
  int objects = 80;                     // Per image; or 0 for an id per pixel.
  Vec3 radius{1, 14, 14};
  bool with_ignored = false;
  bool with_holes = false;
};

// The same on every machine.
Dataset generate_dataset(const GeneratedData& spec);

}  // namespace starfeed
