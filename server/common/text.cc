#include "server/common/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <system_error>
#include <vector>

namespace starfeed {
namespace {

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0xFFU >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3FU);
  }
  const uint32_t least = length == 2 ? 0xA0 : (length == 3 ? 0x800 : 0x10000);
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code >= least && code <= 0x10FFFF && !surrogate ? length : 0;
}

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

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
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
