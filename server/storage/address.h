// A path may be an address in object storage: s3://, https:// or http://. Such a path never holds
// a password or a query, so it is safe to show.
#pragma once

#include <filesystem>
#include <string>

namespace starfeed {

bool is_remote(const std::filesystem::path& path);
bool is_on_s3(const std::filesystem::path& path);

// The path for a text that a user has given. An address's password and query are kept aside, for
// the requests to that address and to what lies below it. Throws DataError.
std::string path_from_text(const std::string& text);
// The way back, without the secrets.
std::string path_as_text(const std::filesystem::path& path);
// For another process that shall read it.
std::string path_with_secrets(const std::filesystem::path& path);

// Absolute, and without "." and "..".
std::filesystem::path normal_path(const std::filesystem::path& path);
std::filesystem::path absolute_path(const std::filesystem::path& path);

// "https://host:8080" or "s3://bucket".
std::string origin_of(const std::string& address);

// What to request for an HTTP address. It may hold secrets.
std::string url_of(const std::filesystem::path& address);
// What follows the "?".
std::string query_of(const std::string& url);
// What to request when `from` redirects there. The password stays with its own host, and so does a
// copy of the query.
std::string redirected_url(const std::string& from, std::string to);

std::string percent_encoded(std::string_view text, bool keeps_slashes);
std::string percent_decoded(std::string_view text);

}  // namespace starfeed
