#include "server/formats/json_file.h"

#include <cmath>
#include <set>

#include "server/formats/text_file.h"

namespace starfeed {
namespace {

using nlohmann::json;

// Python and QuPath write them for a measurement that has no value.
std::string with_null_for_nan(std::string text) {
  std::string result;
  size_t copied = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (text[at] == '\\') ++at;
    if (in_string || at >= text.size() || (text[at] != 'N' && text[at] != 'I' && text[at] != '-'))
      continue;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (at < copied || text.compare(at, word.size(), word) != 0) continue;
      result.append(text, copied, at - copied).append("null");
      copied = at + word.size();
    }
  }
  if (copied == 0) return text;
  return result.append(text, copied);
}

// A parsed number takes many times the memory of its text, so this comes before the parser.
void check_number_count(const std::string& file, std::string_view text) {
  int64_t numbers = 0;
  char last = 0;
  for (const char letter : text) {
    if (letter <= ' ') continue;
    const bool starts_number = letter == '-' || (letter >= '0' && letter <= '9');
    numbers += starts_number && (last == '[' || last == ',') ? 1 : 0;
    last = letter;
  }
  if (numbers > 2 * kMostVertices) refuse_vertices(file);
}

}  // namespace

std::string_view reason_of(const json::exception& error) {
  const std::string_view what = error.what();
  return what.substr(what.find(' ') + 1, 200);
}

json parse_json(const std::string& file, std::string text, std::string_view what) {
  constexpr int kMostLevels = 32;
  text = with_null_for_nan(std::move(text));
  // The parser would keep the last of two equal keys in silence.
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, json::parse_event_t event, const json& value) {
    if (depth > kMostLevels)
      throw DataError("{} is nested too deeply: check that it is {}.", file, what);
    if (event == json::parse_event_t::object_start) keys.emplace_back();
    if (event == json::parse_event_t::key && !keys.back().insert(text_of(value)).second) {
      throw DataError("{} has the key \"{}\" twice in one object: remove one.", file,
                      text_of(value));
    }
    if (event == json::parse_event_t::object_end) keys.pop_back();
    // The parser that takes a callback is quadratic in a list's length, unless it keeps nothing.
    return event != json::parse_event_t::object_end;
  };
  try {
    const json nothing = json::parse(text, check);
    return json::parse(text);
  } catch (const json::exception& error) {
    throw DataError("{} is not valid JSON ({}): correct it.", file, reason_of(error));
  }
}

void refuse_vertices(const std::string& file) {
  throw DataError("{} has over {} vertices: simplify the outlines, or split the file.", file,
                  kMostVertices);
}

void read_json_file(const std::filesystem::path& file, std::string_view what,
                    const std::function<void(const json&)>& use) {
  try {
    std::string text = read_text_file(file);
    check_number_count(file, text);
    use(parse_json(file, std::move(text), what));
  } catch (const json::exception& error) {
    throw DataError("{} is not {} ({}): export it again.", file.string(), what, reason_of(error));
  }
}

const json& member(const json& node, const char* key) {
  static const json kNull;
  const auto found = node.find(key);
  return found == node.end() ? kNull : *found;
}

std::string text_of(const json& value) {
  if (value.is_structured()) return value.is_array() ? "[...]" : "{...}";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

int index_of(const std::string& file, const json& value) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number >= 0 && number <= 1 << 24 && number == std::floor(number))
    return static_cast<int>(number);
  throw DataError("{} has {:.80} where a size or an index belongs: export it again.", file,
                  text_of(value));
}

}  // namespace starfeed
