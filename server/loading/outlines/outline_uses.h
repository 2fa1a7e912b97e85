// What each of an image's annotations stands for, by its file and by the config.
#pragma once

#include "server/annotations/annotation.h"
#include "server/config/data_config.h"

namespace starfeed {

enum class OutlineRole {
  kObject,
  kRegion,      // By data.regions.
  kParent,      // It holds objects, so it is a region unless data.regions names others.
  kIgnored,     // Even on a larger object.
  kUnknown,     // It may be an object, so it is ignored where no object lies.
  kUnlisted,    // The same, as data.class_names lacks its class.
  kBackground,  // Where no object lies.
  kUnused,
};

struct OutlineUse {
  OutlineRole role;
  int32_t class_number = 0;
};

// One for each annotation.
std::vector<OutlineUse> uses_of(const Annotations& annotations, const ReadOptions& options);

}  // namespace starfeed
