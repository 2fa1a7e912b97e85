// Says what a folder has, when no image in it pairs with a mask.
#pragma once

#include "server/init/search.h"

namespace starfeed {

// Throws DataError.
[[noreturn]] void explain_no_layout(const std::filesystem::path& folder, const FoundFiles& found,
                                    const PairGlobs& stated, Search& search);

}  // namespace starfeed
