// A label image and outlines for the same image: either may be a correction of the other.
#pragma once

#include "server/image/mask.h"
#include "server/loading/outlines/outlined_frames.h"

namespace starfeed {

// Each function throws DataError, unless the two have the same objects but for their rims.
class OutlinesBeside {
 public:
  // `image` need not have its values.
  OutlinesBeside(const FilePair& files, const RawArray& image, int dimensions);

  void compare(int64_t frame, const Mask& mask) const;

 private:
  [[noreturn]] void refuse() const;

  const FilePair& files_;
  AnnotatedPair outlined_;
  std::map<int64_t, OutlinedFrame> frames_;  // None if there is no outline.
};

}  // namespace starfeed
