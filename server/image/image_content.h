// Tells from the pixels whether a part without labels has anything in it.
#pragma once

#include "server/image/region.h"
namespace starfeed {

// A box of an image, and a region that holds it.
struct ImageBox {
  Region region;
  Box box;
};

// How much more pixels differ from those a little way off than from their neighbours. It is 0 for
// noise and gentle shading, and it grows with the objects' number and contrast, bright or dark.
double structure_of(const ImageBox& part);

// The least that a part with objects has, if labelled parts of its file have these.
double least_structure(std::vector<double> labelled);

class ObjectBrightness {
 public:
  // Nothing if the part's objects are no brighter or darker than the rest.
  static std::optional<ObjectBrightness> measure(const ImageBox& labelled);

  bool looks_like_object(double grey) const { return (grey > threshold_) == is_bright_; }

 private:
  double threshold_ = 0;
  bool is_bright_ = true;
};

}  // namespace starfeed
