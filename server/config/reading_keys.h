// The keys of `data` that say how to read files.
#pragma once

#include "server/config/read_options.h"
#include "server/config/value_types.h"

namespace starfeed {

const Schema<ReadOptions>& reading_schema();

// Python's None arrives as null, which for any other key asks for the default.
void read_null_normalize(const ConfigNode& map, ReadOptions& options);

std::string read_axes(const ConfigNode& value);
std::vector<std::string> read_names(const ConfigNode& value, size_t least);
Json names_json_schema(size_t least);

}  // namespace starfeed
