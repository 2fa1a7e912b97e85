// The parts of the data: one to learn from, and two to judge a model by.
#pragma once

#include <array>
#include <string_view>

namespace starfeed {

enum class Split { kTrain, kValidation, kTest };

inline std::string_view name_of(Split split) {
  constexpr std::array<std::string_view, 3> kNames{"train", "validation", "test"};
  return kNames[static_cast<size_t>(split)];
}

inline constexpr std::array kSplits{Split::kTrain, Split::kValidation, Split::kTest};

}  // namespace starfeed
