// Text tables as people and spreadsheets save them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace starfeed {

struct TableRow {
  int line;
  std::vector<std::string> cells;  // Trimmed, in the order of the columns that were asked for.
};

// The header is the first line that has all of `columns`, in any order or case, between commas,
// semicolons, tabs or bars. Other columns, lines above it and empty rows are skipped. The last
// `optional` columns may be missing, and are then empty. Throws DataError.
std::vector<TableRow> parse_table(const std::string& file, std::string_view text,
                                  std::span<const std::string_view> columns, size_t optional = 0);

}  // namespace starfeed
