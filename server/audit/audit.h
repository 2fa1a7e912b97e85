// Judges each pair by comparing it with the others. It can be wrong, so it only warns.
#pragma once

#include "server/pipeline/dataset.h"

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

// One for each pair. Sizes are not compared if the images are to be brought to one pixel size.
// Throws DataError.
std::vector<Verdict> audit(std::span<const WholePair> pairs, const Config& config,
                           ThreadPool& pool);

// The median of the pairs without a fault, if it is no better than chance.
std::optional<double> poor_usual_fit(std::span<const Verdict> verdicts);

}  // namespace starfeed
