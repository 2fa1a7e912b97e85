// Outlines have no shape that could tell what an image's axes are, so the image must.
#pragma once

#include "server/loading/axes.h"
#include "server/loading/outlines/outlined_frames.h"

namespace starfeed {

// Each function throws DataError.
class CanvasAxes {
 public:
  CanvasAxes(const AnnotatedPair& files, const RawArray& image);

  const Canvas& canvas() const { return canvas_; }
  Window window(const Box& box) const {
    return {{names_.find('Y'), box.lo[kY], box.shape()[kY]},
            {names_.find('X'), box.lo[kX], box.shape()[kX]}};
  }

  // Of the image, or of a window of it.
  AxisLayout layout_of(const RawArray& image, int dimensions) const;

 private:
  const AnnotatedPair& files_;
  std::string names_;  // A letter for each of the file's axes, or "?" where one has length one.
  Canvas canvas_;
};

}  // namespace starfeed
