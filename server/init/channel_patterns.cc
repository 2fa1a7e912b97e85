#include "server/init/channel_patterns.h"

#include <re2/re2.h>

#include <map>

#include "server/init/pair_fit.h"

namespace starfeed {
namespace {

// `pattern_of` gives the pattern of a name's channel, or nothing. Nearly all files must have one,
// and each must be about as common as the others.
template <class Find>
std::vector<std::string> common_patterns(const std::vector<std::string>& names,
                                         const Find& pattern_of) {
  constexpr size_t kMostChannels = 12;
  std::map<std::string, size_t> counts;
  for (const std::string& name : names) ++counts[pattern_of(name)];
  const size_t matched = names.size() - counts[""];
  counts.erase("");
  std::vector<std::string> patterns;
  for (const auto& [pattern, count] : counts) {
    if (5 * count * counts.size() < 4 * matched) return {};
    patterns.push_back(pattern);
  }
  return patterns.size() > kMostChannels || 2 * matched <= names.size() ? std::vector<std::string>()
                                                                        : patterns;
}

}  // namespace

ChannelPatterns channel_patterns_of(const FileSet& images) {
  static const RE2 kMark(R"((?i).+?([-_. ](?:w\d|ch(?:an|annel)?[-_]?\d+))(.*))", RE2::Latin1);
  static const RE2 kFijis(R"((C\d-).+)", RE2::Latin1);
  static const RE2 kLastWord(R"(.+([-_. ][[:alnum:]]+))", RE2::Latin1);
  static const RE2 kPlace(R"((?i).[tzsfp]\d+|.\d{1,3})");  // A time, a plane, a site or a count.
  std::vector<std::string> names;
  for (const FoundFile* file : images.files) {
    const std::string name = without_extension(file->path.filename());
    if (!file->format && !is_named_as(Role::kMask, name)) names.push_back(name);
  }
  const std::vector<std::string> marked = common_patterns(names, [](const std::string& name) {
    std::string mark;
    std::string rest;
    if (RE2::FullMatch(name, kMark, &mark, &rest)) return "*" + mark + (rest.empty() ? "" : "*");
    return RE2::FullMatch(name, kFijis, &mark) ? mark + "*" : "";
  });
  if (!marked.empty()) return {marked, marked.size() > 1};
  return {common_patterns(names, [](const std::string& name) {
    std::string word;
    return RE2::FullMatch(name, kLastWord, &word) && !RE2::FullMatch(word, kPlace) ? "*" + word
                                                                                   : "";
  })};
}

}  // namespace starfeed
