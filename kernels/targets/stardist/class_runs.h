// `prob_class` as runs of codes. A code from 0 on is the one channel that is 1.
#pragma once

#include "kernels/targets/stardist/packed.h"

namespace starfeed::stardist {

inline constexpr int32_t kFirstClassCode = -3;

// At [code - kFirstClassCode][channel].
std::vector<float> class_table(int class_count);

// `labels` are those at Spec::class_pixels(), and `classes` are SourceView's. Needs `out.ignored`.
void encode_classes(std::span<const int32_t> labels, std::span<const int32_t> classes, Packed& out);

}  // namespace starfeed::stardist
