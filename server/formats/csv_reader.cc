#include "server/formats/csv_reader.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using Cells = std::vector<std::string>;

std::string without_spaces(std::string_view cell) {
  constexpr std::string_view kSpaces[] = {" ", "\t", "\u00a0"};
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view space : kSpaces) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return std::string(cell);
}

// RFC 4180's cell, after any spaces: its quoted part, its plain part, and what ends it.
RE2 cell_pattern(char separator) {
  return {
      fmt::format(R"re((?:[^\S\n\f{0}]|\xC2\xA0)*(?:"((?:[^"]|"")*)")?([^\n{0}]*)([\n{0}]|$))re",
                  separator),
      RE2::Latin1};
}

// Nothing if a quote is never closed.
std::optional<Cells> take_row(re2::StringPiece& text, const RE2& pattern) {
  static const RE2 kDoubledQuote("\"\"");
  Cells cells;
  for (std::string quoted, plain, end; RE2::Consume(&text, pattern, &quoted, &plain, &end);) {
    if (plain.starts_with('"')) return std::nullopt;
    if (!quoted.empty()) RE2::GlobalReplace(&quoted, kDoubledQuote, "\"");
    cells.push_back(without_spaces(quoted + plain));
    if (end.empty() || end == "\n") break;
  }
  return cells;
}

struct Header {
  char separator;
  size_t width;
  std::vector<size_t> places;  // `width` for a column that is missing.
};

Header take_header(const std::string& file, re2::StringPiece& text,
                   std::span<const std::string_view> columns, size_t required) {
  constexpr int kMaxLinesAbove = 100;
  for (int above = 0; above < kMaxLinesAbove && !text.empty(); ++above) {
    const std::string line = lower_case({text.data(), std::min(text.find('\n'), text.size())});
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    for (const char separator : {',', ';', '\t', '|'}) {
      re2::StringPiece rest = line;
      const Cells names = take_row(rest, cell_pattern(separator)).value_or(Cells());
      Header header{separator, names.size(), {}};
      for (const std::string_view column : columns) {
        const auto found = std::find(names.begin(), names.end(), column);
        if (found == names.end() && header.places.size() < required) break;
        if (std::count(found, names.end(), column) > 1) {
          throw DataError("{} has two columns named {}: rename one.", file, column);
        }
        header.places.push_back(found - names.begin());
      }
      if (header.places.size() == columns.size()) return header;
    }
  }
  throw DataError("{} has no header with the columns {}: name them so, in a line above the rows.",
                  file, fmt::join(columns.first(required), ", "));
}

}  // namespace

std::vector<TableRow> parse_table(const std::string& file, std::string_view text,
                                  std::span<const std::string_view> columns, size_t optional) {
  re2::StringPiece rest = text;
  const Header header = take_header(file, rest, columns, columns.size() - optional);
  const RE2 pattern = cell_pattern(header.separator);
  std::vector<TableRow> rows;
  int line = 1;
  for (const char* counted = text.data(); !rest.empty();) {
    line += static_cast<int>(std::count(std::exchange(counted, rest.data()), rest.data(), '\n'));
    TableRow row{line, {}};
    const std::optional<Cells> cells = take_row(rest, pattern);
    if (!cells) throw DataError("{}:{}: a quote is never closed: add one.", file, row.line);
    const auto last =
        std::find_if(cells->rbegin(), cells->rend(), [](const auto& c) { return !c.empty(); });
    const auto used = static_cast<size_t>(cells->rend() - last);
    if (used == 0) continue;
    const auto lacks = [&](size_t place) { return place < header.width && place >= cells->size(); };
    if (used > header.width || std::ranges::any_of(header.places, lacks)) {
      throw DataError(
          "{}:{}: the row has {}, but the header has {}: give it one for each column, and quote "
          "text that has a \"{}\" in it.",
          file, row.line, count_of(std::ssize(*cells), "cell"), header.width, header.separator);
    }
    for (const size_t place : header.places)
      row.cells.push_back(place < header.width ? (*cells)[place] : "");
    // Tables that were joined repeat their header.
    const auto is_name = [](const std::string& cell, auto name) {
      return lower_case(cell) == name;
    };
    if (!std::equal(row.cells.begin(), row.cells.end() - static_cast<ptrdiff_t>(optional),
                    columns.begin(), is_name))
      rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace starfeed
