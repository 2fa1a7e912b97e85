// From one image's annotations to its labels: which are objects, and on which planes.
#pragma once

#include <map>
#include "server/loading/outlines/annotated_pair.h"

namespace starfeed {

// The image that was drawn on.
struct Canvas {
  int times = 1;
  Vec3 shape{1, 1, 1};
  int channel_pages = 1;
};

struct OutlinedObject {
  int32_t id = 0;  // Or 0 for background, and -1 for what is to be ignored.
  int32_t class_number = 0;
  bool lies_below = false;  // The others, whatever their size.
  int64_t pixels = 0;
  std::vector<std::pair<int, const Annotation*>> outlines{};  // With their Z.
};

struct OutlinedFrame {
  std::vector<OutlinedObject> objects;  // In the order of painting: the largest first.
  OutlinedObject regions;               // If there are none, all of the frame is labelled.
  bool regions_cut_objects = true;
  bool is_sparse = false;  // What is not drawn is not known.

  // For each window, a frame with just the outlines that meet it.
  std::vector<OutlinedFrame> split(std::span<const Box> windows) const;
  // Sets `overlaps` to the count of objects that lie on a larger one.
  Buffer<int32_t> paint(const Box& window, int64_t& overlaps) const;
};

// By number. In a file of several, the frames that nobody drew on are missing. It points into the
// pair's annotations. Throws DataError.
std::map<int64_t, OutlinedFrame> outlined_frames(const AnnotatedPair& files, const Canvas& canvas,
                                                 int dimensions);

}  // namespace starfeed
