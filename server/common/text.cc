#include "server/common/text.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <utf8.h>

#include <algorithm>
#include <numeric>
#include <system_error>
#include <vector>

namespace starfeed {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string without_secrets(std::string_view text) {
  std::string result(text);
  if (text.find("://") == std::string::npos) return result;
  // A password may hold a / or a ? too, which shows when what follows the colon is no port.
  static const RE2 kPassword(
      R"((?i)(https?://|s3://)(?:[^/?\s:\[]*:(?:\d*[^\d/?#\s]|[/?#])\S*|[^/?\s]*)@)", RE2::Latin1);
  static const RE2 kQuery(R"((?i)(https?://[^?"\n]*)\?[^\s"]+)", RE2::Latin1);
  RE2::GlobalReplace(&result, kPassword, R"(\1)");
  RE2::GlobalReplace(&result, kQuery, R"(\1)");
  return result;
}

std::string printable(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  const std::string harmless = without_secrets(text);
  text = harmless;
  std::string result;
  while (!text.empty()) {
    const auto* end = text.begin();
    const bool is_valid = utf8::find_invalid(text.substr(0, kLongestCharacter)) != 0;
    const uint32_t code = is_valid ? utf8::next(end, text.end()) : 0;
    if (code < 0x20 || (code >= 0x7F && code < 0xA0)) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    } else {
      result.append(text.begin(), end);
      text.remove_prefix(end - text.begin());
    }
  }
  return result;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(utf8::starts_with_bom(text) ? sizeof utf8::bom : 0);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  return text.substr(std::min(text.find_first_not_of(kSpace), text.size()));
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::optional<std::string_view> likely_meant(std::string_view word,
                                             std::span<const std::string_view> candidates) {
  const std::string typed = lower_case(word);
  std::optional<std::string_view> best;
  size_t least = std::max<size_t>(typed.size() / 3, typed.size() > 3 ? 2 : 1) + 1;
  for (const std::string_view candidate : candidates) {
    const size_t distance = edit_distance(typed, candidate);
    if (distance < least) {
      least = distance;
      best = candidate;
    }
  }
  if (best) return best;
  // As in "patch" and StarDist's "train_patch_size".
  for (const std::string_view candidate : candidates) {
    if (typed.size() > 3 && candidate.size() > 3 &&
        (candidate.starts_with(typed) || typed.ends_with(candidate))) {
      return candidate;
    }
  }
  return std::nullopt;
}

std::string format_shape(std::span<const int> shape) {
  return fmt::format("{}", fmt::join(shape, "x"));
}

std::string format_bytes(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.1f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

bool has_wildcard(std::string_view text) { return text.find_first_of("*?[") != std::string::npos; }

std::string escaped_for_glob(std::string_view name) {
  std::string escaped;
  for (const char letter : name) {
    if (letter == '\\' || has_wildcard({&letter, 1})) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string system_message(int error) { return std::generic_category().message(error); }

}  // namespace starfeed
