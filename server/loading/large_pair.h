// A pair of which any box can be read, without the rest. Each function throws DataError.
#pragma once

#include "server/image/pixels.h"
#include "server/loading/axes.h"
#include "server/loading/window_map.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// It holds the headers alone. Thread-safe. The files must outlive it.
struct LargePair {
  LargePair(const FilePair& files, int dimensions);

  // Whether the excerpt's frames are so large that a sample of each stands for it.
  bool is_sampled(const Excerpt& excerpt) const;

  // They are not normalised.
  Pixels read_pixels(int64_t frame, const Box& box) const;

  // The type and the normalisation of those frames, by a sample, and without values. The pixels
  // around `on_object` show whether the sample is large enough.
  Pixels sample_pixels(const Excerpt& frames, const Vec3& on_object) const;

  const FilePair& files;
  int dimensions;
  RawArray image;
  RawArray mask;
  PairAxisLayout reading;
  WindowMap image_map;
  WindowMap mask_map;
};

}  // namespace starfeed
