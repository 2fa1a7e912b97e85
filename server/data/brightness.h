// Tells from the pixels whether a part without labels has objects, where those stand out in
// brightness.
#pragma once

#include "server/data/source_image.h"

namespace starfeed {

// A box of an image, and a region that holds it.
struct ImageBox {
  Region region;
  Box box;
};

class ObjectBrightness {
 public:
  // From parts that have objects. Nothing if those are no brighter or darker than the rest.
  static std::optional<ObjectBrightness> measure(std::span<const ImageBox> labelled);

  bool looks_like_object(const Region& region, const Vec3& pixel) const;
  // Whether it has at least half as many such pixels as the labelled parts.
  bool has_objects(const ImageBox& part) const;

 private:
  double threshold_ = 0;
  bool is_bright_ = true;
  double least_share_ = 0;
};

}  // namespace starfeed
