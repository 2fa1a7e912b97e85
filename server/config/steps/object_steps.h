// The steps that change a source's objects, before the patch is cut. docs/augmentations.md defines
// them.
#pragma once

#include "server/config/steps/parameters.h"

namespace starfeed {

struct ObjectKind {};

struct PasteObjectsStep : ObjectKind {
  static constexpr std::string_view kName = "paste_objects";
  static constexpr int kMost = 256;
  Range count{0, 5};
  void describe(Parameters& p) { p.range("count", count, {0, kMost, true}); }
};

struct ObjectIntensityStep : ObjectKind {
  static constexpr std::string_view kName = "object_intensity";
  std::vector<int> channels;  // None stands for all.
  Range scale{0.6, 1.7};
  Range share{0.4, 0.4};
  void describe(Parameters& p) {
    p.range("scale", scale, {0, 100});
    p.range("share", share, {0, 1});
  }
};

}  // namespace starfeed
