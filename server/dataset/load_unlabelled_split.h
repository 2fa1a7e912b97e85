// The images without a mask, prepared as the labelled ones are.
#pragma once

#include <set>
#include "server/dataset/dataset.h"
#include "server/dataset/load_frames.h"

namespace starfeed {

// Opens no file until they are asked for. The context's pool must last until then.
// `held_out_groups` are those of the validation and test files.
void add_unlabelled_split(std::vector<FilePair> files, const std::set<std::string>& held_out_groups,
                          const LoadContext& context, Dataset& data);

}  // namespace starfeed
