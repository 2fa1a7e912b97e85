// One rule finds all layouts: of the globs that the files suggest, take the two that give the most
// pairs of an image and a mask.
#pragma once

#include "server/init/file_sets.h"
#include "server/init/pair_fit.h"
#include "server/pairing/pairing.h"

namespace starfeed {

// Globs, from the folder.
struct PairGlobs {
  std::string images;
  std::string masks;
  std::string classes{};                // Or empty.
  std::vector<std::string> channels{};  // Patterns, if each has a file.

  // How much of their starts and ends the two have in common.
  size_t likeness_to(const PairGlobs& other) const;
};

// A config takes a pattern without wildcards as it stands, so that must not be escaped.
std::string as_config_pattern(const std::string& glob);

// The same for all paths to a file, and for all arrays in it.
std::filesystem::path file_key(const std::filesystem::path& path);

// Nothing but errors is logged while the result lives.
std::shared_ptr<void> without_warnings();

struct Trial {
  PairGlobs globs;
  Pairing found{};
  int64_t problems = 0;
  int evidence = 0;
  int complexity = 0;
  size_t likeness = 0;
};

// It logs nothing of the files that it tries.
class Search {
 public:
  struct Scope {
    FileList files;
    NamedSplit split;
    std::set<std::filesystem::path> forbidden{};  // By file_key.
    const PairGlobs* like = nullptr;              // Decides between two that are as good.
    bool is_last_resort = false;                  // Overlays and a program's results count too.
  };

  // `stated_keys` are the options and layers that the user has stated.
  Search(std::filesystem::path folder, PairPatterns stated_keys)
      : judge(folder), folder_(std::move(folder)), stated_keys_(std::move(stated_keys)) {}

  // The globs in `stated` that are not empty are kept. Throws DataError if two are as good.
  std::optional<Trial> best_of(const Scope& scope, const PairGlobs& stated);
  bool may_hold(const FileSet& set, Role role);
  // The images of a glob, as data.unlabelled would list them. None if that fails.
  std::vector<FilePair> list(const std::string& glob, const PairGlobs& like);

  PairJudge judge;
  std::optional<Error> first_problem;  // Of a file that was surely meant.

 private:
  PairPatterns patterns_of(const PairGlobs& globs) const;
  std::optional<Trial> attempt(const PairGlobs& globs, const Scope& scope);
  void add_trials(const FileSet& images, const FileSet& masks, const Scope& scope,
                  const PairGlobs& stated, std::vector<Trial>& trials);
  void add_classes(const std::vector<FileSet>& sets, const Scope& scope, Trial& best);

  std::filesystem::path folder_;
  PairPatterns stated_keys_;
};

}  // namespace starfeed
