// Reading plain text, and wording for messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace starfeed {

// Escapes control characters and invalid UTF-8, so that a file name cannot forge a log line or
// drive a terminal. It also leaves out what without_secrets does.
std::string printable(std::string_view text);

// Without the password and the query of each HTTP address in it.
std::string without_secrets(std::string_view text);

std::string lower_case(std::string_view text);

// Some editors start a UTF-8 file with a byte-order mark.
std::string_view without_bom(std::string_view text);
std::string_view trimmed(std::string_view text);

// Nothing, unless all of the text is one T. An integer may have a base.
template <class T, class... Base>
std::optional<T> parse_number(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The candidate that `word` is probably a misspelling of.
std::optional<std::string_view> likely_meant(std::string_view word,
                                             std::span<const std::string_view> candidates);

bool has_wildcard(std::string_view text);
// A glob that matches just this name.
std::string escaped_for_glob(std::string_view name);

// "48x96x96"
std::string format_shape(std::span<const int> shape);

// "1.5 GB"
std::string format_bytes(double bytes);

// "1 image", "2 images"
std::string count_of(int64_t count, std::string_view noun);

// The text of an errno value.
std::string system_message(int error);

}  // namespace starfeed
