#include "server/pipeline/hold_out.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace starfeed {
namespace {

// A file that is in no group makes one of its own.
struct Group {
  std::pair<uint64_t, std::string_view> rank;
  std::vector<size_t> files;
  std::set<int32_t> classes;
  bool is_held_out = false;
};

// By their names' hashes, so that a new file moves few old ones.
std::vector<Group> ranked_groups(std::span<const FilePair> files,
                                 std::span<const std::vector<SourceImage>> frames, uint64_t seed) {
  std::vector<Group> groups;
  std::map<std::string_view, size_t> named;
  for (size_t i = files.size(); i-- > 0;) {
    const bool is_alone = files[i].group.empty();
    const std::string& name = is_alone ? files[i].name : files[i].group;
    const size_t number =
        is_alone ? groups.size() : named.try_emplace(name, groups.size()).first->second;
    if (number == groups.size())
      groups.push_back({{XXH3_64bits_withSeed(name.data(), name.size(), seed), name}, {}, {}});
    groups[number].files.push_back(i);
    for (const SourceImage& frame : frames[i]) {
      for (const int32_t own : frame.classes.by_code) {
        if (own > 0) groups[number].classes.insert(own);
      }
    }
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.rank < b.rank; });
  return groups;
}

// Counts the groups that have each class, on each side.
class Coverage {
 public:
  explicit Coverage(const std::vector<Group>& groups) {
    for (const Group& group : groups) count(group, 1);
  }

  void move(Group& group) {
    count(group, -1);
    group.is_held_out = !group.is_held_out;
    count(group, 1);
  }

  // A class that training lacks is the greater loss.
  int64_t score() const { return 2 * covered_[0] + covered_[1]; }

  bool would_gain_by_moving(const Group& group) const {
    return std::any_of(group.classes.begin(), group.classes.end(), [&](int32_t own) {
      return counts_.at(own)[group.is_held_out ? 0 : 1] == 0;
    });
  }

 private:
  void count(const Group& group, int change) {
    const size_t side = group.is_held_out ? 1 : 0;
    for (const int32_t own : group.classes) {
      int64_t& groups = counts_[own][side];
      covered_[side] += (groups + change > 0 ? 1 : 0) - (groups > 0 ? 1 : 0);
      groups += change;
    }
  }

  std::map<int32_t, std::array<int64_t, 2>> counts_;
  std::array<int64_t, 2> covered_{};
};

bool swap_for_a_class(std::vector<Group>& groups, Coverage& coverage) {
  const int64_t before = coverage.score();
  for (Group& needed : groups) {
    if (!coverage.would_gain_by_moving(needed)) continue;
    for (Group& other : groups) {
      if (other.is_held_out == needed.is_held_out) continue;
      for (Group* group : {&needed, &other}) coverage.move(*group);
      if (coverage.score() > before) return true;
      for (Group* group : {&needed, &other}) coverage.move(*group);
    }
  }
  return false;
}

void hold_out_share(double wanted_files, std::vector<Group>& groups) {
  double held = 0;
  for (Group& group : std::span(groups).first(groups.size() - 1)) {
    const auto size = static_cast<double>(group.files.size());
    if (held > 0 && held + size / 2 > wanted_files) break;
    group.is_held_out = true;
    held += size;
  }
  Coverage coverage(groups);
  while (swap_for_a_class(groups, coverage)) {
  }
}

// Deals the groups out, those with the rarest classes first. The folds' counts differ by one at
// most.
void hold_out_fold(const HoldOut& settings, std::vector<Group>& groups) {
  std::map<int32_t, size_t> spread;
  for (const Group& group : groups) {
    for (const int32_t own : group.classes) ++spread[own];
  }
  const auto rarest_of = [&](const Group& group) {
    std::pair<size_t, int32_t> rarest{SIZE_MAX, 0};
    for (const int32_t own : group.classes) rarest = std::min(rarest, {spread.at(own), own});
    return rarest;
  };
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const Group& a, const Group& b) { return rarest_of(a) < rarest_of(b); });

  struct Fold {
    size_t groups = 0;
    size_t files = 0;
    std::map<int32_t, size_t> classes;
  };
  std::vector<Fold> folds(settings.fold_count);
  const size_t least = groups.size() / folds.size();
  size_t spare = groups.size() % folds.size();
  for (Group& group : groups) {
    const int32_t rarest = rarest_of(group).second;
    const auto load_of = [&](Fold& fold) {
      return std::tuple(fold.groups >= least + (spare > 0 ? 1 : 0), fold.classes[rarest],
                        fold.files);
    };
    const auto fold = std::min_element(folds.begin(), folds.end(),
                                       [&](Fold& a, Fold& b) { return load_of(a) < load_of(b); });
    if (++fold->groups > least) --spare;
    fold->files += group.files.size();
    for (const int32_t own : group.classes) ++fold->classes[own];
    group.is_held_out = fold - folds.begin() == settings.fold;
  }
}

}  // namespace

std::vector<bool> hold_out(const DataConfig& config, std::span<const FilePair> files,
                           std::span<const std::vector<SourceImage>> frames) {
  std::vector<Group> groups = ranked_groups(files, frames, config.split_seed);
  const HoldOut& settings = config.hold_out;
  const std::string_view noun = groups.size() == files.size() ? "file" : "group";
  if (groups.size() < 2) {
    throw ConfigError(
        "data.validation would leave no image for training, as there is only one {0}: hold out a "
        "part of each image, with data.validation: {{region: 0.2}}, or add {0}s.",
        noun);
  }
  if (settings.fold_count > std::ssize(groups)) {
    throw ConfigError("data.validation.of is {}, but there are only {}: lower it to {}.",
                      settings.fold_count, count_of(std::ssize(groups), noun), groups.size());
  }
  if (settings.fold_count > 0) {
    hold_out_fold(settings, groups);
  } else {
    hold_out_share(settings.share * static_cast<double>(files.size()), groups);
  }
  std::vector<bool> is_held_out(files.size());
  for (const Group& group : groups) {
    for (const size_t file : group.files) is_held_out[file] = group.is_held_out;
  }
  return is_held_out;
}

}  // namespace starfeed
