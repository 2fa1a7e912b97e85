#include "server/init/layout.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include <re2/re2.h>
#include <map>
#include "server/formats/readers.h"
#include "server/init/explain_layout.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// Only content could not tell its outlines from its tracking marks, or gold from silver.
std::optional<PairGlobs> cell_tracking_challenge(const fs::path& folder) {
  std::set<std::string> names;
  for (const Listed& entry : list_folder(folder).folders) names.insert(entry.name);
  const auto has_truth = [&](const char* suffix) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return name.size() == 2 && names.contains(name + suffix);
    });
  };
  if (!has_truth("_GT") && !has_truth("_ST")) return std::nullopt;
  if (has_truth("_GT") && has_truth("_ST")) {
    spdlog::info(
        "using the gold truth, and ignoring the cells that it does not outline: for the silver "
        "truth, which has nearly all, change _GT to _ST in data.masks");
  }
  return PairGlobs{"[0-9][0-9]/t*.tif",
                   fmt::format("[0-9][0-9]_{}/SEG/man_seg*.tif", has_truth("_GT") ? "GT" : "ST")};
}

std::string bare_name(const fs::path& path) {
  return pairing_key(without_extension(path), Role::kImage, Likeness::kAnyAffix);
}

// The first word of a name, if it is a specimen's number and no mere count. Or else nothing.
std::string specimen_of(const fs::path& image) {
  static const RE2 kId(R"(^([[:alpha:]]*[1-9]\d{3,}))");
  std::string id;
  RE2::PartialMatch(Location(image).container.filename().string(), kId, &id);
  return id;
}

// Takes one layout after another from the files that are left.
class LayoutFinder {
 public:
  LayoutFinder(const fs::path& folder, const PairGlobs& stated, const PairPatterns& stated_keys)
      : folder_(folder),
        stated_(stated),
        found_(find_all_below(folder)),
        search_(folder, stated_keys) {}

  FolderLayout run() && {
    using enum NamedSplit;
    const bool is_stated = !stated_.images.empty() || !stated_.masks.empty();
    std::optional<NamedSplit> trained;
    for (const bool is_last_resort : {false, true}) {
      for (const NamedSplit split : {kTrain, kNone, kValidation, kTest}) {
        Search::Scope scope = scope_of(split, !is_stated);
        scope.is_last_resort = is_last_resort;
        if (const auto best = trained ? std::nullopt : search_.best_of(scope, stated_)) {
          trained = split;
          layout_.sources.push_back({take(*best)});
        }
      }
    }
    if (!trained) explain_no_layout(folder_, found_, stated_, search_);
    if (trained == kTrain || trained == kNone) {
      for (const NamedSplit split : {kTrain, kNone}) {
        while (const auto more = is_stated ? std::nullopt : further(split))
          layout_.sources.push_back({take(*more)});
      }
      add_validation();
    }
    if (!is_stated) add_unlabelled();
    tell_of_the_rest();
    return std::move(layout_);
  }

 private:
  fs::path key_of(const FoundFile& file) const { return file_key(folder_ / file.path); }
  bool is_taken(const FoundFile& file) const {
    return taken_.contains(key_of(file)) || taken_.contains(key_of(file).parent_path());
  }

  bool is_other_export(const fs::path& image) const {
    const auto known = formats_.find(specimen_of(image));
    return known != formats_.end() && !known->first.empty() &&
           known->second != Location(image).container.extension();
  }

  Search::Scope scope_of(NamedSplit split, bool forbids_others) const {
    Search::Scope scope{{}, split};
    for (const FoundFile& file : found_.all) {
      const bool is_of_split = file.split == split || file.split == NamedSplit::kNone;
      // The splits of COCO may have some images in common, which loading sorts out.
      if (is_of_split && !is_taken(file)) {
        scope.files.push_back(&file);
      } else if (forbids_others &&
                 (!is_of_split || split != NamedSplit::kValidation || file.split == split)) {
        scope.forbidden.insert(key_of(file));
      }
    }
    return scope;
  }

  PairGlobs take(const Trial& trial) {
    for (const FilePair& pair : trial.found.pairs) {
      labelled_names_.insert(bare_name(pair.image));
      formats_[specimen_of(pair.image)] = Location(pair.image).container.extension();
      for (const fs::path& path : pair.all()) taken_.insert(file_key(path));
      taken_.insert(file_key(pair.outlines_beside));
    }
    for (const FilePair& image : trial.found.unlabelled) {
      for (const fs::path& path : image.all()) unlabelled_.insert(file_key(path));
    }
    return trial.globs;
  }

  // What is in doubt is left out, and so are the same specimens in another format.
  std::optional<Trial> further(NamedSplit split, const PairGlobs* like = nullptr) {
    constexpr size_t kMostSources = 64;
    std::optional<Trial> best;
    Search::Scope scope = scope_of(split, true);
    scope.like = like;
    if (layout_.sources.size() < kMostSources)
      Problems(Problems::Mode::kCollect).attempt([&] { best = search_.best_of(scope, {}); });
    const auto is_export = [&](const FilePair& pair) { return is_other_export(pair.image); };
    return best && std::ranges::any_of(best->found.pairs, is_export) ? std::nullopt : best;
  }

  // Each goes to the source that is named most alike.
  void add_validation() {
    std::vector<SourceLayout>& sources = layout_.sources;
    for (size_t i = 0; i < sources.size(); ++i) {
      const std::optional<Trial> best = further(NamedSplit::kValidation, &sources[0].train);
      if (!best) return;
      SourceLayout& owner = *std::ranges::max_element(sources, {}, [&](const SourceLayout& source) {
        return source.train.likeness_to(best->globs);
      });
      if (owner.validation) return;
      owner.validation = take(*best);
    }
  }

  FileList rest() const {
    FileList files;
    for (const FoundFile& file : found_.all) {
      if (!is_taken(file) && !unlabelled_.contains(key_of(file))) files.push_back(&file);
    }
    return files;
  }

  // Pictures with the labelled images' names, such as overlays, are made from those.
  void add_unlabelled() {
    FileList files = rest();
    std::erase_if(files, [&](const FoundFile* file) {
      const std::string name = without_extension(file->path);
      const bool echoes =
          labelled_names_.contains(bare_name(file->path)) ||
          labelled_names_.contains(bare_name(name.substr(0, name.find_last_of("-_. ")) + ".tif"));
      return file->format || is_other_export(file->path) || file->split == NamedSplit::kTest ||
             file->split == NamedSplit::kValidation ||
             (echoes && lower_case(file->path.string()).find("unlabel") == std::string::npos);
    });
    std::set<fs::path> left;
    for (const FoundFile* file : files) left.insert(key_of(*file));
    for (const FileSet& set : file_sets(files)) {
      const auto is_left = [&](const FilePair& image) {
        return left.contains(file_key(image.image));
      };
      if (!left.contains(key_of(*set.files[0]))) continue;
      const std::vector<FilePair> images = search_.list(
          set.pattern, layout_.sources.size() == 1 ? layout_.sources[0].train : PairGlobs());
      if (images.empty() || !std::ranges::all_of(images, is_left) ||
          !search_.judge.is_picture(images.front().image) ||
          !search_.judge.is_picture(images.back().image))
        continue;
      layout_.unlabelled.push_back(set.pattern);
      for (const FoundFile* file : set.files) left.erase(*unlabelled_.insert(key_of(*file)).first);
    }
  }

  void tell_of_the_rest() const {
    FileList files = rest();
    const auto for_testing = static_cast<int64_t>(std::erase_if(
        files, [](const FoundFile* file) { return file->split == NamedSplit::kTest; }));
    if (for_testing > 0)
      spdlog::info("{} for testing stay unused: to score on them, add data.test",
                   count_of(for_testing, "file"));
    if (files.empty()) return;
    spdlog::warn(
        "leaving out {} such as {}: to use them, add data.sources, data.unlabelled or data.layers",
        count_of(std::ssize(files), "file"), printable(files[0]->path.string()));
  }

  const fs::path folder_;
  const PairGlobs& stated_;
  const FoundFiles found_;
  Search search_;
  FolderLayout layout_;
  std::set<fs::path> taken_;  // These two by file_key.
  std::set<fs::path> unlabelled_;
  std::set<std::string> labelled_names_;
  std::map<std::string, fs::path> formats_;  // Of the labelled images, by specimen.
};

}  // namespace

FolderLayout find_layout(const fs::path& folder, const PairGlobs& stated,
                         const PairPatterns& stated_keys) {
  const fs::path root = normal_path(folder);
  if (!stated.images.empty() && !stated.masks.empty()) {
    // The search may add the classes and channels. Loading says best what is wrong with the rest.
    FileList files;
    const FoundFiles found = find_all_below(root);
    for (const FoundFile& file : found.all) files.push_back(&file);
    const std::optional<Trial> best =
        Search(root, stated_keys).best_of({files, NamedSplit::kNone, {}, nullptr, true}, stated);
    return {{{best ? best->globs : stated}}};
  }
  if (!stated.images.empty() || !stated.masks.empty()) {
    // This throws if it is not there.
    list_files({stated.images.empty() ? "data.masks" : "data.images", root,
                as_config_pattern(stated.images + stated.masks)});
    return LayoutFinder(root, stated, stated_keys).run();
  }
  if (const std::optional<PairGlobs> globs = cell_tracking_challenge(folder)) return {{{*globs}}};
  for (const Listed& inner : list_folder(folder).folders) {
    const std::string start = escaped_for_glob(inner.name.string()) + "/";
    if (const std::optional<PairGlobs> globs = cell_tracking_challenge(inner.path)) {
      spdlog::info("using only {}", printable(inner.path.string()));
      return {{{{start + globs->images, start + globs->masks}}}};
    }
  }
  return LayoutFinder(root, stated, stated_keys).run();
}

}  // namespace starfeed
