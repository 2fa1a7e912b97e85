// Recognises files that each hold one channel of an image, by their names.
#pragma once

#include "server/init/file_sets.h"

namespace starfeed {

struct ChannelPatterns {
  std::vector<std::string> patterns;  // For data.channels. None, if the names do not fit.
  bool are_marked = false;  // As channels, as in "_w1" or "C1-". Or else any last word differs.
};

ChannelPatterns channel_patterns_of(const FileSet& images);

}  // namespace starfeed
