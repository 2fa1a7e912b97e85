#include "server/check/faults/duplicates.h"

#include <fmt/format.h>

namespace starfeed {

void judge_duplicates(std::span<const LoadedPair> pairs, std::vector<Verdict>& verdicts) {
  constexpr std::string_view kPurposes[] = {"training", "validation", "testing"};
  std::vector<const Picture*> pictures;
  std::vector<std::pair<size_t, const SourceImage*>> frames;  // With their pairs.
  for (size_t pair = 0; pair < pairs.size(); ++pair) {
    for (const SourceImage& frame : pairs[pair].frames) {
      pictures.push_back(&frame.picture);
      frames.emplace_back(pair, &frame);
    }
  }
  const auto name_copy = [&](size_t copy, size_t original) {
    const auto frame_of = [&](size_t i) {
      return pairs[frames[i].first].frames.size() > 1
                 ? fmt::format("frame {} of ", frames[i].second->frame)
                 : "";
    };
    const LoadedPair& other = pairs[frames[original].first];
    std::vector<Fault>& faults = verdicts[frames[copy].first].faults;
    const bool leaks = other.split != pairs[frames[copy].first].split;
    const std::string_view kind = leaks ? "leak" : "duplicate";
    if (std::ranges::count(faults, kind, &Fault::kind) > 0) return;
    faults.push_back(
        {kind, fmt::format("{}it is the same picture as {}{}{}: keep each picture once",
                           frame_of(copy), frame_of(original), other.files.image.string(),
                           leaks ? fmt::format(", which is for {}",
                                               kPurposes[static_cast<int>(other.split)])
                                 : "")});
  };
  DisjointSets copies = find_copies(pictures);
  for (size_t i = 0; i < frames.size(); ++i) {
    const size_t first = copies.first_of(i);
    if (frames[first].first == frames[i].first) continue;
    name_copy(i, first);
    name_copy(first, i);
  }
}

}  // namespace starfeed
