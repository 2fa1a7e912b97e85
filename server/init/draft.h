// The text of the config that `init` writes. What the user has stated wins over what is proposed.
#pragma once

#include "server/config/config.h"
#include "server/init/layout.h"

namespace starfeed {

struct InitOptions {
  std::filesystem::path folder;
  std::filesystem::path output = "config.yaml";  // Or "-" for stdout.
  std::optional<int> dimensions;
  std::vector<std::string> assignments;
  bool holds_out = true;
};

// A key of the config, with its value in YAML.
struct Setting {
  std::string key;
  std::string value;
  std::string comment{};
  std::string before{};  // Whole lines, such as a heading.
  std::string after{};   // Likewise, such as the items of a list.
};

struct DraftSource {
  SourceLayout layout;
  std::string name{};
  std::vector<std::string> only{};
  std::vector<std::string> only_for_validation{};
  std::vector<Setting> settings{};
};

std::string in_quotes(std::string_view text);
std::string quoted_list(const std::vector<std::string>& texts);

// Each function throws ConfigError.
class Draft {
 public:
  explicit Draft(const InitOptions& options);

  // A key of `data` starts with "data.".
  bool is_stated(std::string_view key) const;
  const PairGlobs& stated_globs() const { return stated_globs_; }
  const PairPatterns& stated_keys() const { return stated_keys_; }
  std::optional<int> stated_dimensions() const { return stated_dimensions_; }

  // It replaces an earlier proposal, and does nothing if the key is stated.
  void propose(Setting setting);
  // The same for a key that a source may have, without "data.".
  void propose_for(size_t source, Setting setting);

  std::string text() const;
  // Without the recipe.
  Config config(int dimensions) const;
  // Precondition: it has a patch_size.
  Recipe recipe(const DataFacts& facts) const;

  std::vector<DraftSource> sources;  // None if the user lists the files.
  std::vector<std::string> unlabelled;

 private:
  std::string path(const std::string& glob) const;
  std::string lines_of(const PairGlobs& globs, const std::vector<std::string>& only,
                       const std::string& indent) const;
  std::string lines_of(const DraftSource& source, const std::string& indent) const;

  const InitOptions& options_;
  std::filesystem::path home_;
  std::filesystem::path folder_;
  std::vector<Setting> stated_;
  std::vector<Setting> proposed_;
  PairGlobs stated_globs_;
  PairPatterns stated_keys_;
  std::optional<int> stated_dimensions_;
};

}  // namespace starfeed
