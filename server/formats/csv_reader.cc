#include "server/formats/csv_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using Cells = std::vector<std::string>;

std::string trimmed(std::string_view cell) {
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

// RFC 4180, with any line ending.
struct Cursor {
  std::string_view rest;
  int line = 1;

  bool take(char letter) {
    if (!rest.starts_with(letter)) return false;
    rest.remove_prefix(1);
    return true;
  }

  bool take_line_end() {
    const bool returned = take('\r');
    if (!take('\n') && !returned) return false;
    ++line;
    return true;
  }

  // Nothing if a quote is never closed.
  std::optional<Cells> take_row(char separator) {
    Cells cells(1);
    bool quoted = false;
    while (!rest.empty()) {
      if (take_line_end()) {
        if (!quoted) break;
        cells.back() += '\n';
      } else if (!quoted && take(separator)) {
        cells.emplace_back();
      } else if (rest[0] == '"' && (quoted || trimmed(cells.back()).empty())) {
        take('"');
        if (quoted && take('"')) {
          cells.back() += '"';
        } else {
          quoted = !quoted;
        }
      } else {
        cells.back() += rest[0];
        rest.remove_prefix(1);
      }
    }
    if (quoted) return std::nullopt;
    for (std::string& cell : cells) cell = trimmed(cell);
    return cells;
  }
};

struct Header {
  char separator;
  size_t width;
  std::vector<size_t> places;  // `width` for a column that is missing.
};

Header take_header(const std::string& file, Cursor& cursor,
                   std::span<const std::string_view> columns, size_t required) {
  constexpr int kMaxLinesAbove = 100;
  while (!cursor.rest.empty() && cursor.line <= kMaxLinesAbove) {
    const std::string_view line = cursor.rest.substr(0, cursor.rest.find_first_of("\r\n"));
    cursor.rest.remove_prefix(line.size());
    cursor.take_line_end();
    const std::string lower = lower_case(line);
    for (const char separator : {',', ';', '\t', '|'}) {
      const Cells names = Cursor{lower}.take_row(separator).value_or(Cells());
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
  Cursor cursor{text};
  const Header header = take_header(file, cursor, columns, columns.size() - optional);
  std::vector<TableRow> rows;
  while (!cursor.rest.empty()) {
    TableRow row{cursor.line, {}};
    const std::optional<Cells> cells = cursor.take_row(header.separator);
    if (!cells) throw DataError("{}:{}: a quote is never closed: add one.", file, row.line);
    const auto last =
        std::find_if(cells->rbegin(), cells->rend(), [](const auto& c) { return !c.empty(); });
    const auto used = static_cast<size_t>(cells->rend() - last);
    if (used == 0) continue;
    const auto lacks = [&](size_t place) { return place < header.width && place >= cells->size(); };
    if (used > header.width || std::any_of(header.places.begin(), header.places.end(), lacks)) {
      throw DataError(
          "{}:{}: the row has {}, but the header has {}: give it one for each column, "
          "and quote text that has a \"{}\" in it.",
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
