#include "server/dataset/hold_out.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

namespace starfeed {
namespace {

// A file that is in no group makes one of its own.
struct Group {
  std::pair<uint64_t, std::string_view> rank;
  std::vector<size_t> files;
  std::set<int32_t> classes;
  int source = 0;  // Of its first file.
  bool is_held_out = false;
};

// A hash under which numbered files spread evenly, so that few of them give nearly the wanted
// share. Each number in the name steps on by an irrational part of the range (a Kronecker
// sequence).
uint64_t even_hash(std::string_view name, uint64_t seed) {
  // The golden ratio and the roots of 2, 3 and 7, after the point.
  constexpr uint64_t kSteps[] = {0x9E3779B97F4A7C15, 0x6A09E667F3BCC908, 0xBB67AE8584CAA73B,
                                 0xA54FF53A5F1D36F1};
  std::string letters;
  uint64_t sum = 0;
  size_t pairs = 0;  // Digits count in pairs, so that numbers in steps of 500 spread too.
  bool is_tens = false;
  for (const char letter : std::views::reverse(name)) {
    if (letter < '0' || letter > '9') {
      letters += letter;
      pairs += std::exchange(is_tens, false) ? 1 : 0;
      continue;
    }
    sum +=
        (is_tens ? 10 * kSteps[pairs++ % std::size(kSteps)] : kSteps[pairs % std::size(kSteps)]) *
        (letter - '0');
    is_tens = !is_tens;
  }
  return XXH3_64bits_withSeed(letters.data(), letters.size(), seed) + sum;
}

std::vector<Group> ranked_groups(const DataConfig& config, std::span<const LoadedPair> pairs) {
  const std::vector<size_t> relatives = find_relatives(pairs, !config.keeps_copies);
  std::vector<Group> groups;
  std::map<size_t, size_t> numbers;
  for (size_t i = pairs.size(); i-- > 0;) {
    if (!pairs[i].frames.empty() && std::ranges::all_of(pairs[i].frames, &SourceImage::is_left_out))
      continue;
    const auto [number, is_new] = numbers.try_emplace(relatives[i], groups.size());
    Group& group = is_new ? groups.emplace_back() : groups[number->second];
    group.files.push_back(i);
    group.source = pairs[i].files.source;
    // A copy's name is mostly longer than its original's.
    const std::string_view name =
        pairs[i].files.group.empty() ? pairs[i].files.name : pairs[i].files.group;
    if (is_new || name.size() <= group.rank.second.size()) {
      group.rank = {config.sources[group.source].hold_out.fold_count > 0
                        ? XXH3_64bits_withSeed(name.data(), name.size(), config.split_seed)
                        : even_hash(name, config.split_seed),
                    name};
    }
    for (const SourceImage& frame : pairs[i].frames) {
      for (const int32_t class_number : frame.classes.by_code) {
        if (class_number > 0) group.classes.insert(class_number);
      }
    }
  }
  std::ranges::stable_sort(groups, {}, &Group::rank);
  return groups;
}

// A group's own hash decides, so that others may come and go. Only a side that would be empty, or a
// class that training would lack, overrules that.
void hold_out_share(double share, std::vector<Group>& groups) {
  std::map<int32_t, int64_t> in_training;
  for (Group& group : std::views::reverse(groups)) {
    const auto is_trained = [&](int32_t class_number) {
      return in_training.contains(class_number);
    };
    group.is_held_out = &group != &groups.back() &&
                        static_cast<double>(group.rank.first) < share * 0x1p64 &&
                        std::ranges::all_of(group.classes, is_trained);
    if (group.is_held_out) continue;
    for (const int32_t class_number : group.classes) ++in_training[class_number];
  }
  if (std::ranges::any_of(groups, &Group::is_held_out)) return;
  const auto spare = std::ranges::find_if(groups, [&](const Group& group) {
    return std::ranges::all_of(group.classes,
                               [&](int32_t class_number) { return in_training[class_number] > 1; });
  });
  (spare != groups.end() ? *spare : groups[0]).is_held_out = true;
}

// Deals the groups out, those with the rarest classes first, and each source evenly. The folds'
// counts differ by one at most.
void hold_out_fold(const HoldOut& settings, std::vector<Group>& groups) {
  std::map<int32_t, size_t> spread;
  for (const Group& group : groups) {
    for (const int32_t class_number : group.classes) ++spread[class_number];
  }
  const auto rarest_of = [&](const Group& group) {
    std::pair<size_t, int32_t> rarest{SIZE_MAX, 0};
    for (const int32_t class_number : group.classes)
      rarest = std::min(rarest, {spread.at(class_number), class_number});
    return rarest;
  };
  std::stable_sort(groups.begin(), groups.end(), [&](const Group& a, const Group& b) {
    return std::pair(rarest_of(a), a.source) < std::pair(rarest_of(b), b.source);
  });
  const bool has_sources =
      std::ranges::adjacent_find(groups, std::not_equal_to(), &Group::source) != groups.end();

  struct Fold {
    size_t groups = 0;
    size_t files = 0;
    std::map<int32_t, size_t> classes;
    std::map<int, size_t> sources;
  };
  std::vector<Fold> folds(settings.fold_count);
  const size_t least = groups.size() / folds.size();
  size_t spare = groups.size() % folds.size();
  for (Group& group : groups) {
    const int32_t rarest = rarest_of(group).second;
    const auto load_of = [&](Fold& fold) {
      return std::tuple(fold.groups >= least + (spare > 0 ? 1 : 0), fold.classes[rarest],
                        has_sources ? fold.sources[group.source] : 0, fold.files);
    };
    const auto fold = std::min_element(folds.begin(), folds.end(),
                                       [&](Fold& a, Fold& b) { return load_of(a) < load_of(b); });
    if (++fold->groups > least) --spare;
    ++fold->sources[group.source];
    fold->files += group.files.size();
    for (const int32_t class_number : group.classes) ++fold->classes[class_number];
    group.is_held_out = fold - folds.begin() == settings.fold;
  }
}

void check_count(const HoldOut& settings, const std::vector<Group>& groups, const FilePair& first) {
  const auto is_one_file = [](const Group& group) { return group.files.size() == 1; };
  const std::string_view noun = std::ranges::all_of(groups, is_one_file) ? "file" : "group";
  if (groups.size() < 2) {
    throw ConfigError(
        "data.validation would leave no image for training, as there is only one {0}{1}: hold out "
        "a part of each image, with data.validation: {{region: 0.2}}, or add {0}s.",
        noun, noun == "group" && first.group.empty() ? " of copies" : "");
  }
  if (settings.fold_count > std::ssize(groups)) {
    throw ConfigError("data.validation.of is {}, but there are only {}: lower it to {}.",
                      settings.fold_count, count_of(std::ssize(groups), noun), groups.size());
  }
}

}  // namespace

std::vector<size_t> find_relatives(std::span<const LoadedPair> pairs, bool compares_pictures) {
  DisjointSets relatives(pairs.size());
  std::map<std::string_view, size_t> named;
  std::map<std::filesystem::path, size_t> by_path;
  for (size_t i = 0; i < pairs.size(); ++i) {
    relatives.join(i,
                   by_path.try_emplace(pairs[i].files.image.lexically_normal(), i).first->second);
    if (!pairs[i].files.group.empty())
      relatives.join(i, named.try_emplace(pairs[i].files.group, i).first->second);
  }
  std::vector<const Picture*> pictures;
  std::vector<size_t> owners;
  for (size_t i = 0; compares_pictures && i < pairs.size(); ++i) {
    for (const SourceImage& frame : pairs[i].frames) pictures.push_back(&frame.picture);
    owners.resize(pictures.size(), i);
  }
  DisjointSets copies = find_copies(pictures);
  for (size_t i = 0; i < owners.size(); ++i) relatives.join(owners[i], owners[copies.first_of(i)]);
  std::vector<size_t> firsts(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) firsts[i] = relatives.first_of(i);
  return firsts;
}

void hold_out(const DataConfig& config, std::span<LoadedPair> pairs) {
  const auto takes_files = [](const SourceConfig& source) { return source.hold_out.takes_files(); };
  if (std::ranges::none_of(config.sources, takes_files)) return;
  // Folds are dealt over all sources, and a share is taken from each.
  constexpr int kFolded = -1;
  std::map<int, std::vector<Group>> pools;
  for (Group& group : ranked_groups(config, pairs)) {
    const HoldOut& settings = config.sources[group.source].hold_out;
    if (settings.takes_files())
      pools[settings.fold_count > 0 ? kFolded : group.source].push_back(std::move(group));
  }
  const auto is_single = [](const auto& pool) { return pool.second.size() == 1; };
  if (std::ranges::all_of(pools, is_single)) {  // Then only a whole source can judge the others.
    for (; pools.size() > 1; pools.erase(pools.rbegin()->first))
      pools.begin()->second.push_back(pools.rbegin()->second[0]);
    for (auto& pool : pools) std::ranges::sort(pool.second, {}, &Group::rank);
  }
  for (auto& [source, groups] : pools) {
    if (groups.size() == 1 && pools.size() > 1) continue;
    const HoldOut& settings = source == kFolded ? config.hold_out : config.sources[source].hold_out;
    check_count(settings, groups, pairs[groups[0].files[0]].files);
    if (source == kFolded) {
      hold_out_fold(settings, groups);
    } else {
      hold_out_share(settings.share, groups);
    }
    for (const Group& group : groups) {
      for (const size_t i : group.files)
        pairs[i].split = group.is_held_out ? Split::kValidation : Split::kTrain;
    }
  }
}

}  // namespace starfeed
