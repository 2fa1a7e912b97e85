// A value from a YAML file, a flag or a client that remembers where it came from, so that whoever
// refuses it can say so.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace starfeed {

struct ConfigNode {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string name;   // Its key in the map that holds it.
  std::string path;   // "augment[0].noise.sigma"
  std::string where;  // "config.yaml:3"; empty where there is no file to point to.
  std::shared_ptr<const std::filesystem::path> folder;  // Where relative paths start.
  std::string scalar;
  bool quoted = false;
  std::vector<ConfigNode> children;
  // For writing the config out: a path that holds in any folder, or a name that must stay text.
  mutable std::string exact_text;

  // Throws a ConfigError: "config.yaml:3: path <complaint>."
  [[noreturn]] void refuse(std::string_view complaint) const;
  // Throws a ConfigError: "config.yaml:3: path must be <expected>, but is <this>."
  [[noreturn]] void refuse_value(std::string_view expected) const;
  // "config.yaml:3: ", or nothing.
  std::string prefix() const;

  bool is_word(std::string_view word) const { return kind == Kind::kScalar && scalar == word; }

  // A key whose value is null counts as absent.
  const ConfigNode* find(std::string_view key) const;

  // Each of these refuses a value of another type, or beyond the inclusive limits.
  bool boolean() const;
  int64_t integer(int64_t least, int64_t most) const;
  uint64_t unsigned_integer() const;
  double number(double least, double most) const;
  uint64_t bytes() const;  // "1.5GiB", "500 MB"
  const std::string& text() const;
  std::span<const ConfigNode> list(size_t least, size_t most, std::string_view expected) const;
  size_t choice(std::span<const std::string_view> words) const;
};

template <class T>
struct Schema;  // A section's table of keys.

// `source` names the text in messages; if it is empty, they give no place.
ConfigNode parse_yaml(const std::string& yaml, const std::string& source,
                      const std::filesystem::path& folder, const std::string& path = "");

ConfigNode load_yaml(const std::filesystem::path& file);

}  // namespace starfeed
