#include "server/pairing/channel_files.h"

#include <re2/re2.h>

#include <map>
#include <set>

namespace starfeed {
namespace {

namespace fs = std::filesystem;

std::string expression_of(const std::string& pattern) {
  std::string expression = "(?is)";
  for (const char letter : pattern)
    expression += letter == '*' ? "(.*)" : letter == '?' ? "." : RE2::QuoteMeta({&letter, 1});
  return expression;
}

struct ChannelFile {
  const Listed* file;
  size_t channel;
  std::array<fs::path, 2> stems;  // By the first *, and by all.
};

void add_matches(const Files& files, const std::string& pattern, size_t channel,
                 std::vector<ChannelFile>& found) {
  const RE2 expression(expression_of(pattern), RE2::Latin1);
  const bool has_folders = pattern.find('/') != std::string::npos;
  std::vector<re2::StringPiece> parts(1 + std::max(expression.NumberOfCapturingGroups(), 0));
  for (const Listed& file : files) {
    for (const fs::path& path : {file.stem, file.name}) {
      const std::string text = has_folders ? path : path.filename();
      if (!expression.Match(text, 0, text.size(), RE2::ANCHOR_BOTH, parts.data(),
                            static_cast<int>(parts.size())))
        continue;
      std::string all;
      for (const re2::StringPiece& part : std::span(parts).subspan(1))
        all.append(part.data(), part.size());
      const std::string first = all.substr(0, parts.size() > 1 ? parts[1].size() : 0);
      const auto stem = [&](const std::string& name) {
        return (has_folders ? "" : path.parent_path()) / (name.empty() ? "image" : name);
      };
      found.push_back({&file, channel, {stem(first.empty() ? all : first), stem(all)}});
      break;
    }
  }
}

}  // namespace

Files join_channels(const Files& files, std::span<const std::string> patterns) {
  std::vector<ChannelFile> found;
  for (size_t channel = 0; channel < patterns.size(); ++channel) {
    add_matches(files, patterns[channel], channel, found);
    if (!found.empty() && found.back().channel == channel) continue;
    throw DataError(
        "data.channels has \"{}\", but the images are named like {}: write a pattern for each "
        "channel's files, as in \"*_w1\", or count the channels of one file from 0.",
        patterns[channel], files[0].name.string());
  }
  std::set<std::pair<fs::path, size_t>> seen;
  for (const ChannelFile& each : found) seen.emplace(each.stems[0], each.channel);
  std::map<fs::path, Listed> images;
  for (const auto& [file, channel, stems] : found) {
    const fs::path& stem = stems[seen.size() == found.size() ? 0 : 1];
    Listed& image = images.try_emplace(stem, Listed{file->path, file->name, stem}).first->second;
    image.channel_files.resize(patterns.size());
    if (!image.channel_files[channel].empty()) {
      throw DataError(
          "{} and {} are the same channel of one image: remove one, or correct data.channels.",
          image.channel_files[channel].string(), file->path.string());
    }
    image.channel_files[channel] = file->path;
  }
  Files joined;
  for (auto& entry : images) joined.push_back(std::move(entry.second));
  return joined;
}

}  // namespace starfeed
