#include "server/init/propose_sources.h"

#include <map>
#include <set>

#include "server/config/presets.h"
#include "server/dataset/appearance.h"
#include "server/formats/readers.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

struct FileKind {
  ImageKind kind = ImageKind::kFluorescence;
  bool is_coloured = false;

  auto operator<=>(const FileKind&) const = default;
};

using Pairs = std::vector<const LoadedPair*>;

// Nothing without objects.
std::optional<FileKind> kind_of(const LoadedPair& pair) {
  const std::vector<SampledImage> samples = sample_objects(pair.frames);
  if (samples.empty()) return std::nullopt;
  return FileKind{find_image_kind(samples),
                  samples[0].image.channels() == 3 &&
                      std::ranges::any_of(samples[0].objects, &SampledObject::is_coloured)};
}

template <class Key>
Key commonest(const std::map<Key, Pairs>& groups) {
  return std::ranges::max_element(groups, {}, [](const auto& group) { return group.second.size(); })
      ->first;
}

// One faint image is easily misjudged, so a kind that is rare in its folder counts as the usual
// one.
std::map<FileKind, Pairs> group_by_kind(const Pairs& pairs) {
  std::map<std::pair<fs::path, bool>, std::map<FileKind, Pairs>> by_folder;
  Pairs without_objects;
  for (const LoadedPair* pair : pairs) {
    if (const std::optional<FileKind> kind = kind_of(*pair)) {
      by_folder[{fs::path(pair->files.name).parent_path(), kind->is_coloured}][*kind].push_back(
          pair);
    } else {
      without_objects.push_back(pair);
    }
  }
  std::map<FileKind, Pairs> groups;
  for (const auto& [folder, kinds] : by_folder) {
    const FileKind usual = commonest(kinds);
    for (const auto& [kind, some] : kinds)
      std::ranges::copy(some, std::back_inserter(
                                  groups[5 * some.size() < kinds.at(usual).size() ? usual : kind]));
  }
  std::ranges::copy(without_objects,
                    std::back_inserter(groups[groups.empty() ? FileKind() : commonest(groups)]));
  return groups;
}

// A name up to each of its folders and words, and then its extension.
std::vector<std::string> globs_that_match(const std::string& name) {
  std::vector<std::string> globs;
  const auto is_letter = [](char each) { return std::isalpha(static_cast<uint8_t>(each)) != 0; };
  for (size_t end = 1; end < name.rfind('.') && end < name.size(); ++end) {
    const bool starts_number = is_letter(name[end - 1]) && name[end] >= '0' && name[end] <= '9';
    if (starts_number || std::string_view("/_- ").find(name[end - 1]) != std::string::npos)
      globs.push_back(escaped_for_glob(name.substr(0, end)) + "*");
  }
  const bool has_folder = name.find('/') != std::string::npos;
  std::ranges::stable_partition(
      globs, [&](const std::string& glob) { return has_folder && glob.ends_with("/*"); });
  globs.push_back("*" + escaped_for_glob(fs::path(name).extension().string()));
  return globs;
}

// For `only`: the widest globs that tell some pairs from the others of that split, or else their
// names.
std::vector<std::string> globs_that_pick(const Pairs& some, const Pairs& all, Split split) {
  const std::set<const LoadedPair*> picked(some.begin(), some.end());
  std::set<std::string> too_wide;
  for (const LoadedPair* pair : all) {
    if (pair->files.split != split || picked.contains(pair)) continue;
    for (std::string& glob : globs_that_match(pair->files.name)) too_wide.insert(std::move(glob));
  }
  std::set<std::string> chosen;
  for (const LoadedPair* pair : some) {
    if (pair->files.split != split) continue;
    std::vector<std::string> globs = globs_that_match(pair->files.name);
    std::erase_if(globs, [&](const std::string& glob) { return too_wide.contains(glob); });
    chosen.insert(globs.empty() ? escaped_for_glob(pair->files.name) : globs[0]);
  }
  return {chosen.begin(), chosen.end()};
}

// The folder that only its images are in, if there is one.
std::string name_for(const DraftSource& source, const std::vector<std::string>& globs,
                     const FileKind& kind, const Draft& draft) {
  if (globs.size() == 1 && globs[0].ends_with("/*"))
    return fs::path(as_config_pattern(globs[0].substr(0, globs[0].size() - 2))).filename();
  for (const fs::path& part : fs::path(source.layout.train.images)) {
    const auto has_it = [&](const DraftSource& other) {
      return std::ranges::count(fs::path(other.layout.train.images), part) > 0;
    };
    if (globs.empty() && part != "." && !has_wildcard(part.native()) &&
        std::ranges::count_if(draft.sources, has_it) == 1)
      return part;
  }
  return std::string(name_of(kind.kind)) +
         (kind.is_coloured && kind.kind != ImageKind::kHistology ? "_rgb" : "");
}

void add_kinds(const DraftSource& whole, const Pairs& pairs, std::map<FileKind, Pairs> groups,
               const Draft& draft, std::vector<DraftSource>& sources) {
  // A kind that is only among the validation files falls to the rest.
  std::erase_if(groups, [](const auto& group) {
    return std::ranges::none_of(
        group.second, [](const LoadedPair* pair) { return pair->files.split == Split::kTrain; });
  });
  if (groups.empty()) groups[{}] = pairs;
  const FileKind largest = commonest(groups);
  const size_t first = sources.size();
  for (const auto& [kind, some] : groups) {
    DraftSource source = whole;
    if (groups.size() > 1) {
      source.only = globs_that_pick(some, pairs, Split::kTrain);
      source.only_for_validation = globs_that_pick(some, pairs, Split::kValidation);
      if (source.only_for_validation.empty()) source.layout.validation.reset();
    }
    const std::string name = printable(name_for(whole, source.only, kind, draft)).substr(0, 100);
    source.name = name;
    for (int number = 2; source.name == kGeneratedSource ||
                         std::ranges::count(sources, source.name, &DraftSource::name) > 0;
         ++number)
      source.name = fmt::format("{}_{}", name, number);
    // It takes the rest, and so any files that are added later.
    if (kind == largest) source.only = source.only_for_validation = {};
    sources.insert(
        kind == largest ? sources.begin() + static_cast<ptrdiff_t>(first) : sources.end(),
        std::move(source));
  }
}

// By the headers of some, as they are not loaded.
void add_channel_counts(std::span<const FilePair> unlabelled, std::set<int>& counts) {
  constexpr size_t kMostLooks = 64;
  for (size_t i = 0; i < unlabelled.size(); i += ceil_div(unlabelled.size(), kMostLooks)) {
    Problems(Problems::Mode::kCollect).attempt([&] {
      std::vector<Axis> axes = read_array(unlabelled[i].image, {.with_values = false}).axes;
      std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
      if (axes.size() == 2 && unlabelled[i].channel_files.empty()) counts.insert(1);
      if (axes.size() == 3 && axes[2].name == Axis::kSamples && axes[2].size >= 3) counts.insert(3);
    });
  }
}

}  // namespace

bool propose_sources(const LoadedFiles& loaded, Draft& draft) {
  std::map<int, Pairs> by_source;
  std::set<int> channels;
  for (const LoadedPair& pair : loaded.pairs) {
    if (pair.frames.empty()) continue;
    by_source[pair.files.source].push_back(&pair);
    channels.insert(pair.frames[0].channels());
  }
  const bool are_labelled_alike = channels.size() == 1;
  std::vector<DraftSource> sources;
  bool has_colour = false;
  for (const auto& [number, pairs] : by_source) {
    const std::map<FileKind, Pairs> groups = group_by_kind(pairs);
    for (const auto& group : groups) has_colour |= group.first.is_coloured;
    if (number < std::ssize(draft.sources))
      add_kinds(draft.sources[number], pairs, groups, draft, sources);
  }
  has_colour |= channels == std::set{3};
  add_channel_counts(loaded.unlabelled, channels);
  if (channels == std::set{1, 3}) {
    draft.propose(
        {"data.channels", has_colour ? "rgb" : "grey", "some images are grey, and some are RGB"});
  }
  // The keys that name one source's files cannot go with several.
  if (draft.is_stated("data.name") || draft.is_stated("data.only")) sources = draft.sources;
  const bool is_split = sources.size() != draft.sources.size();
  draft.sources = std::move(sources);
  return is_split || !are_labelled_alike || channels.size() > 1;
}

}  // namespace starfeed
