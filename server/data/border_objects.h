#pragma once

#include <span>

#include "server/data/mask.h"

namespace starfeed {

// Gives the connected components that touch a 2D mask's edge their own codes, as SourceView says,
// so that shape completion knows them wherever a warp puts them. `runs` are the mask's.
void mark_cut_components(Mask& mask, std::span<const Run> runs);

}  // namespace starfeed
