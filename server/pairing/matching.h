// Finds the file that belongs to an image, by name and never by order.
#pragma once

#include "server/common/problems.h"
#include "server/pairing/file_listing.h"
#include "server/pairing/name_affixes.h"

namespace starfeed {

using Files = std::vector<Listed>;
using Partners = std::vector<const Listed*>;  // For each image, its partner or null.

bool none_found(const Partners& found);

// By the same name. A closer likeness goes first. Reports names that are alike on one side.
Partners match_by_name(const Files& images, const Files& partners, Role role, Problems& problems);

// Goes on by the looser rules: any suffix, the folder alone, and the file's name alone.
void match_loosely(const Files& images, const Files& partners, Role role, Partners& found,
                   Problems& problems);

// Both in turn.
Partners match(const Files& images, const Files& partners, Role role, Problems& problems);

}  // namespace starfeed
