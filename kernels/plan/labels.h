// The values of a patch's labels: 0 is background, and positive values are objects.
#pragma once

#include <cstdint>

namespace starfeed {

inline constexpr int32_t kIgnoreLabel = -1;
// What lies beyond the image under Border::kIgnore, while a back end must tell that from the
// image's own ignored pixels. No sample has it.
inline constexpr int32_t kPaddingLabel = -2;

// For shape completion, this is added to the label of a component that the source's edge cuts.
inline constexpr int32_t kCutMark = 1 << 30;
// For a target that fills holes, the background that an object encloses is its label plus this.
inline constexpr int32_t kHoleMark = 1 << 29;

constexpr int32_t marks_of(int32_t label) { return label > 0 ? label & (kCutMark | kHoleMark) : 0; }
constexpr bool is_hole(int32_t label) { return (marks_of(label) & kHoleMark) != 0; }
// A hole then belongs to its object.
constexpr int32_t without_mark(int32_t label) { return label - marks_of(label); }

}  // namespace starfeed
