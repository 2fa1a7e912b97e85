// From one image's annotations to its labels: which are objects, and on which planes.
#pragma once

#include <map>

#include "server/annotations/annotation.h"
#include "server/data/pairing.h"

namespace starfeed {

enum class DrawnAs { kObject, kRegion, kIgnored, kBackground, kLeftOut, kOtherPart };

struct DrawnUse {
  DrawnAs as;
  int32_t class_number;
};

DrawnUse use_of(const Annotation& annotation, const ReadOptions& options);

// The image that was drawn on.
struct Canvas {
  int times = 1;
  Vec3 shape{1, 1, 1};
  int channel_pages = 1;
};

struct DrawnObject {
  int32_t id = 0;  // Or 0 for background, and -1 for what is to be ignored.
  int32_t class_number = 0;
  int64_t pixels = 0;
  std::vector<std::pair<int, const Annotation*>> outlines{};  // With their Z.
};

struct DrawnFrame {
  std::vector<DrawnObject> objects;  // The largest first.
  DrawnObject regions;               // If there are none, all of the frame is labelled.

  // Sets `overlaps` to the count of objects that lie on a larger one.
  Buffer<int32_t> paint(const Box& window, int64_t& overlaps) const;
};

// By number. In a file of several, the frames that nobody drew on are missing. It points into the
// pair's annotations. Throws DataError.
std::map<int64_t, DrawnFrame> drawn_frames(const FilePair& files, const Canvas& canvas,
                                           int dimensions);

}  // namespace starfeed
