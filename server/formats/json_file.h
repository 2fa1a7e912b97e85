// JSON as programs really write it. Each function throws DataError.
#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "server/common/errors.h"

namespace starfeed {

// The message, without the library's error code.
std::string_view reason_of(const nlohmann::json::exception& error);

// NaN and Infinity read as null. `what` is the kind of file that it should be.
nlohmann::json parse_json(const std::string& file, std::string text, std::string_view what);

inline constexpr int64_t kMostVertices = 1 << 25;  // Of one file's outlines.
[[noreturn]] void refuse_vertices(const std::string& file);

// `use` may rely on the content's form: a missing key or a wrong type is the file's fault.
void read_json_file(const std::filesystem::path& file, std::string_view what,
                    const std::function<void(const nlohmann::json&)>& use);

// Null, unless `node` is an object with that key.
const nlohmann::json& member(const nlohmann::json& node, const char* key);

std::string text_of(const nlohmann::json& value);

// A size, or a place along an axis.
int index_of(const std::string& file, const nlohmann::json& value);

}  // namespace starfeed
