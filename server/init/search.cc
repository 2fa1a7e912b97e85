#include "server/init/search.h"

#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/formats/readers.h"
#include "server/init/channel_patterns.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

template <class T>
std::array<const T*, 3> samples_of(const std::vector<T>& all) {
  return {&all.front(), &all[all.size() / 2], &all.back()};
}

// A problem, such as a mask without its image, is for the user to fix.
auto merit_of(const Trial& trial) {
  return std::tuple(trial.found.pairs.size(), trial.evidence, -trial.problems,
                    trial.globs.channels.size());
}

// Of two as good, the one that lies higher up, and then the one whose masks lie nearer.
auto rank_of(const Trial& trial) {
  const fs::path image = trial.found.pairs[0].image.lexically_normal();
  const fs::path mask = trial.found.pairs[0].mask.lexically_normal();
  const auto depth = [](const fs::path& path) { return std::distance(path.begin(), path.end()); };
  return std::tuple(merit_of(trial), trial.likeness, -depth(image) - depth(mask),
                    -depth(mask.lexically_relative(image)));
}

// Two that could both be meant are left to the user.
void refuse_if_as_good(const fs::path& folder, const Trial& best, const Trial& other) {
  const auto is_same = [&](fs::path FilePair::*side) {
    const auto by_side = [&](const FilePair& pair) { return (pair.*side).lexically_normal(); };
    return by_side(best.found.pairs[0]) == by_side(other.found.pairs[0]);
  };
  const bool has_same_masks = is_same(&FilePair::mask);
  // One COCO file serves several sets of images.
  if (rank_of(best) != rank_of(other) || is_same(&FilePair::image) == has_same_masks ||
      (has_same_masks && best.found.pairs[0].coco_entry != nullptr &&
       best.found.pairs[0].image.stem() != other.found.pairs[0].image.stem()))
    return;
  const auto side = has_same_masks ? &PairGlobs::images : &PairGlobs::masks;
  throw DataError("{} has both {} and {}: say which is meant, as with --set \"data.{}='{}'\".",
                  folder.string(), best.globs.*side, other.globs.*side,
                  has_same_masks ? "images" : "masks", best.globs.*side);
}

// A model's guesses must not become labels by accident, nor pictures of the labels images.
bool is_named_as_result(const PairGlobs& globs) {
  static const RE2 kWords(
      "(?i)(^|[^a-z])(pred(s|icted|ictions?)?|results?|outputs?|overlays?)($|[^a-z])", RE2::Latin1);
  return RE2::PartialMatch(globs.images, kWords) != RE2::PartialMatch(globs.masks, kWords);
}

bool is_coco(const FileSet& set) {
  return !set.files.empty() && set.files[0]->format == AnnotationFormat::kCoco;
}

// The most pairs that it can give.
size_t reach_of(const FileSet& set) {
  return set.files.empty() || is_coco(set) ? SIZE_MAX : set.files.size();
}

}  // namespace

std::shared_ptr<void> without_warnings() {
  const spdlog::level::level_enum level = spdlog::get_level();
  spdlog::set_level(spdlog::level::err);
  return {nullptr, [level](void* /*none*/) { spdlog::set_level(level); }};
}

std::string as_config_pattern(const std::string& glob) {
  std::string plain;
  for (size_t at = 0; at < glob.size(); ++at) {
    if (glob[at] == '*' || glob[at] == '[') return glob;
    plain += glob[glob[at] == '\\' ? ++at : at];
  }
  return plain;
}

fs::path file_key(const fs::path& path) {
  const Location location(path.lexically_normal());
  return location.inside.starts_with(':') ? location.container : path.lexically_normal();
}

size_t PairGlobs::likeness_to(const PairGlobs& other) const {
  const std::string ours = images + masks;
  const std::string theirs = other.images + other.masks;
  return (std::ranges::mismatch(ours, theirs).in1 - ours.begin()) +
         (std::mismatch(ours.rbegin(), ours.rend(), theirs.rbegin(), theirs.rend()).first -
          ours.rbegin());
}

PairPatterns Search::patterns_of(const PairGlobs& globs) const {
  PairPatterns patterns = stated_keys_;
  patterns.images = {"data.images", folder_, as_config_pattern(globs.images)};
  patterns.masks = {"data.masks", folder_, as_config_pattern(globs.masks)};
  if (!globs.classes.empty())
    patterns.classes = {"data.classes", folder_, as_config_pattern(globs.classes)};
  if (!globs.channels.empty()) patterns.options.channel_files = globs.channels;
  return patterns;
}

std::vector<FilePair> Search::list(const std::string& glob, const PairGlobs& like) {
  const PairPatterns patterns = patterns_of({glob, "", "", like.channels});
  const std::shared_ptr<void> quiet = without_warnings();
  std::vector<FilePair> files;
  Problems(Problems::Mode::kCollect).attempt([&] {
    files = list_unlabelled(patterns.images, patterns);
  });
  return files;
}

std::optional<Trial> Search::attempt(const PairGlobs& globs, const Scope& scope) {
  if (!scope.is_last_resort && is_named_as_result(globs)) return std::nullopt;
  const PairPatterns patterns = patterns_of(globs);
  Trial trial{globs};
  Problems problems(Problems::Mode::kCollect);
  const std::shared_ptr<void> quiet = without_warnings();
  problems.attempt([&] { trial.found = pair_up(patterns, problems); });
  const std::vector<FilePair>& pairs = trial.found.pairs;
  if (pairs.empty()) {
    // Unlike a wrong guess, a damaged file that was surely meant is worth its message.
    if (!problems.found().empty() && annotation_format(patterns.masks.path()))
      first_problem = first_problem.value_or(problems.found()[0]);
    return std::nullopt;
  }
  for (const FilePair& pair : scope.forbidden.empty() ? std::span<const FilePair>() : pairs) {
    if (scope.forbidden.contains(file_key(pair.image)) ||
        scope.forbidden.contains(file_key(pair.mask)))
      return std::nullopt;
  }
  trial.problems = std::ssize(problems.found()) + trial.found.companions;
  if (const auto& rest = trial.found.unlabelled; !rest.empty() && !judge.is_readable(rest[0].image))
    ++trial.problems;
  if (scope.like != nullptr) trial.likeness = globs.likeness_to(*scope.like);
  for (const FilePair* pair : samples_of(pairs)) {
    const std::optional<int> evidence = judge.evidence_for(*pair);
    if (!evidence) return std::nullopt;
    trial.evidence += *evidence;
  }
  return trial;
}

bool Search::may_hold(const FileSet& set, Role role) {
  if (set.files.empty()) return true;
  // A folder may hold both kinds in turn.
  FileList some(set.files.begin(), set.files.begin() + std::min<int64_t>(std::ssize(set.files), 4));
  some.push_back(set.files.back());
  return std::ranges::any_of(some, [&](const FoundFile* file) {
    if (file->format) return role == Role::kMask;
    const fs::path path = (folder_ / file->path).string() + file->data_set;
    return role == Role::kMask ? judge.may_be_mask(path) : judge.may_be_image(path);
  });
}

void Search::add_trials(const FileSet& images, const FileSet& masks, const Scope& scope,
                        const PairGlobs& stated, std::vector<Trial>& trials) {
  const auto add = [&](const std::vector<std::string>& channels, int evidence) {
    std::optional<Trial> trial =
        attempt({images.pattern, masks.pattern, stated.classes, channels}, scope);
    if (!trial) return false;
    trial->complexity = images.complexity + masks.complexity;
    // Wells may be named as channels are, but then each has a mask of its own.
    trial->evidence += trial->found.pairs.size() > 1 ? evidence : std::min(evidence, 0);
    trials.push_back(std::move(*trial));
    return true;
  };
  const bool pairs = add({}, 0);
  const ReadOptions& options = stated_keys_.options;
  if (!options.channel_files.empty() || !options.channels.empty() ||
      options.colours != Colours::kAsStored)
    return;
  FileSet listed = images;
  std::vector<FoundFile> files;
  if (listed.files.empty()) {
    for (const FilePair& file : list(images.pattern, {})) files.push_back({file.image});
    for (const FoundFile& file : files) listed.files.push_back(&file);
  }
  const auto [patterns, are_marked] = channel_patterns_of(listed);
  if (!patterns.empty() && (are_marked || !pairs)) add(patterns, are_marked ? 1 : -1);
}

std::optional<Trial> Search::best_of(const Scope& scope, const PairGlobs& stated) {
  const std::vector<FileSet> sets = file_sets(scope.files);
  const auto candidates = [&](const std::string& glob) {
    return glob.empty() ? sets : std::vector{FileSet{glob, {}}};
  };
  const std::vector<FileSet> image_sets = candidates(stated.images);
  const std::vector<FileSet> mask_sets = candidates(stated.masks);
  const auto is_of_split = [&](const FileSet& set) {
    return set.files.empty() || set.files[0]->split == scope.split;
  };
  // Once some pairs are found, smaller sets need no trial.
  std::multimap<size_t, std::array<const FileSet*, 2>, std::greater<>> by_size;
  for (const FileSet& images : image_sets) {
    for (const FileSet& masks : mask_sets) {
      if (!is_coco(images) && (is_of_split(images) || is_of_split(masks)))
        by_size.insert({std::min(reach_of(images), reach_of(masks)), {&images, &masks}});
    }
  }
  std::vector<Trial> trials;
  size_t most = 1;
  for (const auto& [size, both] : by_size) {
    const auto [images, masks] = both;
    if (size < most) break;
    const bool may_have_overlays = scope.is_last_resort && images->pattern == masks->pattern;
    if (!may_hold(*masks, Role::kMask) && !may_have_overlays) continue;
    if (!may_hold(*images, Role::kImage)) continue;
    add_trials(*images, *masks, scope, stated, trials);
    for (const Trial& trial : trials) most = std::max(most, trial.found.pairs.size());
    std::erase_if(trials, [&](const Trial& trial) { return trial.found.pairs.size() < most; });
  }
  if (trials.empty()) return std::nullopt;
  std::ranges::stable_sort(trials, std::greater(), [](const Trial& trial) {
    return std::tuple(rank_of(trial), -trial.complexity);
  });
  for (const Trial& other : trials) refuse_if_as_good(folder_, trials[0], other);
  if (stated.classes.empty()) add_classes(sets, scope, trials[0]);
  if (is_named_as_result(trials[0].globs) && stated.masks.empty()) {
    spdlog::warn(
        "using {} with {}: if either holds a program's results, correct those before you train",
        printable(trials[0].globs.images), printable(trials[0].globs.masks));
  }
  return std::move(trials[0]);
}

void Search::add_classes(const std::vector<FileSet>& sets, const Scope& scope, Trial& best) {
  PairGlobs& globs = best.globs;
  const fs::path home = fs::path(globs.masks).parent_path();
  for (const char* table : {"classes.csv", "classes.json"}) {
    if (is_file(folder_ / home / table)) globs.classes = home / table;
  }
  if (best.found.pairs[0].format == AnnotationFormat::kMatlab && globs.classes.empty()) {
    const auto has_classes = [](const FilePair* pair) {
      return Problems(Problems::Mode::kCollect).attempt([&] {
        read_array(pair->mask, {.role = ReadRequest::Role::kClasses, .with_values = false});
      });
    };
    if (std::ranges::all_of(samples_of(best.found.pairs), has_classes)) globs.classes = globs.masks;
  }
  for (const FileSet& set : sets) {
    if (!globs.classes.empty() || best.found.pairs[0].format) return;
    if (role_by_name(set.pattern) != Role::kClasses || set.pattern == globs.masks) continue;
    std::optional<Trial> trial =
        attempt({globs.images, globs.masks, set.pattern, globs.channels}, scope);
    if (trial && trial->found.pairs.size() == best.found.pairs.size() &&
        trial->problems <= best.problems && judge.is_readable(trial->found.pairs[0].classes))
      best = std::move(*trial);
  }
}

}  // namespace starfeed
