// The parts of the data: one to learn from, two to judge a model by, and images without labels.
#pragma once

#include <array>
#include <string_view>

namespace starfeed {

enum class Split { kTrain, kValidation, kTest, kUnlabelled };

inline std::string_view name_of(Split split) {
  constexpr std::array<std::string_view, 4> kNames{"train", "validation", "test", "unlabelled"};
  return kNames[static_cast<size_t>(split)];
}

// Such a split is not augmented, and has an end.
inline bool is_held_out(Split split) {
  return split == Split::kValidation || split == Split::kTest;
}

// Those with labels.
inline constexpr std::array kSplits{Split::kTrain, Split::kValidation, Split::kTest};

}  // namespace starfeed
