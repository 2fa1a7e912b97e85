// One GET, by libcurl. That and its thirty libraries are in a module of their own, which only a
// daemon with remote data loads.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace starfeed {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers{};
  // With a key, the request is signed for S3.
  std::string region{};
  std::string key_id{};
  std::string secret_key{};
  std::string certificates{};  // A file of those to trust, in place of libcurl's own.
  bool is_redirected = false;  // It then cannot lead to a cloud's metadata service.
  size_t most_bytes = 0;       // Of the body in memory.
  int file = -1;               // Takes the whole body of a reply with the status 200.
  double stall_seconds = 0;
  const std::atomic<bool>* cancelled = nullptr;
};

struct HttpReply {
  int64_t status = 0;
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
  bool is_longer = false;  // The body goes on beyond `most_bytes`.
  std::string redirect;
  int64_t date = 0;  // These two are Unix times on the server's clock, or less than 1.
  int64_t modified = 0;
  std::string failure;  // Why there is no whole reply. It never holds the address.
  bool is_failure_final = false;
  int file_error = 0;

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

using HttpGet = void (*)(const HttpRequest&, HttpReply&);
inline constexpr const char* kHttpGetName = "starfeed_http_get";

}  // namespace starfeed
