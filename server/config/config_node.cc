#include "server/config/config_node.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "server/common/errors.h"

namespace starfeed {
namespace {

template <class T>
std::optional<T> number_in(const ConfigNode& setting) {
  if (setting.kind != ConfigNode::Kind::kScalar || setting.quoted) return std::nullopt;
  std::string_view text = setting.scalar;
  if (text.starts_with('+')) text.remove_prefix(1);
  return parse_number<T>(text);
}

std::string show(const ConfigNode& setting) {
  constexpr size_t kLongest = 80;
  if (setting.kind == ConfigNode::Kind::kNull) return "null";
  std::string text = setting.quoted ? '"' + setting.scalar + '"' : setting.scalar;
  text = without_secrets(text);  // Before it is cut, which could hide that it is an address.
  if (setting.kind != ConfigNode::Kind::kScalar) {
    const bool map = setting.kind == ConfigNode::Kind::kMap;
    for (const ConfigNode& child : setting.children) {
      text += (text.empty() ? "" : ", ") + (map ? child.name + ": " : "") + show(child);
      if (text.size() > kLongest) break;
    }
    text = map ? '{' + text + '}' : '[' + text + ']';
  }
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace

std::string ConfigNode::prefix() const { return where.empty() ? "" : where + ": "; }

void ConfigNode::refuse(std::string_view complaint) const {
  throw ConfigError("{}{} {}.", prefix(), path.empty() ? "the config" : path, complaint)
      .about(path);
}

void ConfigNode::refuse_value(std::string_view expected) const {
  refuse(fmt::format("must be {}, but is {}", expected, show(*this)));
}

const ConfigNode* ConfigNode::find(std::string_view key) const {
  const auto found = std::find_if(children.begin(), children.end(),
                                  [&](const ConfigNode& child) { return child.name == key; });
  return found == children.end() || found->kind == Kind::kNull ? nullptr : &*found;
}

bool ConfigNode::boolean() const {
  const std::string word = kind == Kind::kScalar && !quoted ? lower_case(scalar) : "";
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  refuse_value("true or false");
}

int64_t ConfigNode::integer(int64_t least, int64_t most) const {
  const std::optional<int64_t> value = number_in<int64_t>(*this);
  if (value && *value >= least && *value <= most) return *value;
  refuse_value(fmt::format("a whole number from {} to {}", least, most));
}

uint64_t ConfigNode::unsigned_integer() const {
  if (const std::optional<uint64_t> value = number_in<uint64_t>(*this)) return *value;
  refuse_value("a whole number from 0 to 2^64 - 1");
}

double ConfigNode::number(double least, double most) const {
  const std::optional<double> value = number_in<double>(*this);
  if (value && *value >= least && *value <= most) return *value;
  refuse_value(fmt::format("a number from {:g} to {:g}", least, most));
}

uint64_t ConfigNode::bytes() const {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40},
      {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},     {"tb", 1e12}};
  double amount = 0;
  const char* end = scalar.data() + scalar.size();
  const char* rest = std::from_chars(scalar.data(), end, amount).ptr;
  const std::string unit =
      lower_case({std::find_if(rest, end, [](char c) { return c != ' '; }), end});
  for (const auto& [name, size] : kUnits) {
    if (unit == name && amount > 0 && amount * size < 0x1p60) {
      return static_cast<uint64_t>(amount * size);
    }
  }
  refuse_value("a size with its unit, e.g. 512MiB or 2GB");
}

const std::string& ConfigNode::text() const {
  if (kind != Kind::kScalar || scalar.empty() || scalar.find('\0') != std::string::npos) {
    refuse_value("text");
  }
  return scalar;
}

std::span<const ConfigNode> ConfigNode::list(size_t least, size_t most,
                                             std::string_view expected) const {
  if (kind != Kind::kList || children.size() < least || children.size() > most) {
    refuse_value(expected);
  }
  return children;
}

size_t ConfigNode::choice(std::span<const std::string_view> words) const {
  for (size_t i = 0; i < words.size(); ++i) {
    if (is_word(words[i])) return i;
  }
  refuse_value(fmt::format("{}", fmt::join(words, " or ")));
}

}  // namespace starfeed
