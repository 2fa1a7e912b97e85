// Signs that a mask is not read as its maker meant it.
#pragma once

#include <string>
#include <vector>

#include "server/common/problems.h"
#include "server/image/source_image.h"

namespace starfeed {

// Judges a file's frames in turn. What the config has settled becomes a warning, and the rest a
// doubt.
class MaskJudge {
 public:
  // `axes` are as the mask was read. `colour_bits` is of each channel, where those were taken for
  // colours unasked, and otherwise 0.
  MaskJudge(const ReadOptions& options, std::string axes, int colour_bits,
            std::vector<std::string>& warnings)
      : options_(options), axes_(std::move(axes)), colour_bits_(colour_bits), warnings_(warnings) {}

  // A frame's mask with its file's values, and then with its objects, which returns its doubt.
  void judge_values(const std::string& name, const Mask& mask);
  std::string judge_objects(const std::string& name, const Mask& mask, const Pixels& pixels);

 private:
  void doubt(const std::string& name, std::string_view text, bool is_settled = false);

  const ReadOptions& options_;
  std::string axes_;
  int colour_bits_;
  std::vector<std::string>& warnings_;
  std::string doubt_;
};

// For the files of one source. If half of their labelled frames have a doubt, that is how the masks
// are saved, and a problem. Fewer are left out, with a warning.
void settle_doubts(std::span<std::vector<SourceImage>* const> files, Problems& problems);

// One value in several pieces.
bool looks_binary(const Mask& mask);
// Its ids have over two pieces each, on average.
bool has_many_pieces(const Mask& mask);

}  // namespace starfeed
