// What is found wrong with a pair.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace starfeed {

struct Fault {
  std::string_view kind;  // One word, for programs.
  std::string text;       // It follows the image's path and a colon. Empty if loading has said it.
};

struct Verdict {
  std::vector<Fault> faults;
  std::optional<double> fit;  // The least of its frames'.
  int64_t ignored_pixels = 0;
  int64_t pixels = 0;

  double ignored_share() const {
    return static_cast<double>(ignored_pixels) / static_cast<double>(std::max<int64_t>(pixels, 1));
  }
};

}  // namespace starfeed
