// Asks a store until it gives a clear answer.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "server/storage/http.h"

namespace starfeed {

struct Request {
  std::filesystem::path address;
  std::string range{};  // "0-99"
  size_t most_bytes = 0;
  int file = -1;          // As HttpRequest's. It is emptied before each try.
  std::string listing{};  // The query that lists the address's bucket.
  // A reply that fails this was cut, and is asked for again.
  std::function<bool(const HttpReply&)> is_intact{};
};

// Nothing only if the store says that the object does not exist. Otherwise the status is 200, 206
// or 416, or for a listing 403. Throws DataError and Cancelled.
std::optional<HttpReply> send_request(const Request& request);

// Where the request would go. It tells apart the buckets of two servers, and may hold secrets.
std::string destination_of(const std::filesystem::path& address);

// The server's time at its first answer to this process, or 0.
int64_t first_contact_with(const std::filesystem::path& address);

}  // namespace starfeed
