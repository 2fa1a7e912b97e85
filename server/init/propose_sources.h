// Gives each kind of image a source of its own.
#pragma once

#include "server/dataset/load_files.h"
#include "server/init/draft.h"

namespace starfeed {

// Splits and names the draft's sources, whose files are `loaded`, and makes grey and RGB alike.
// Returns whether the files must be loaded anew.
bool propose_sources(const LoadedFiles& loaded, Draft& draft);

}  // namespace starfeed
