// The keys about serving: where, to whom and how much.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "server/config/recipe.h"

namespace starfeed {

struct ListenAddress {
  std::string host = "127.0.0.1";  // An IPv6 address keeps its brackets.
  int port = 50051;
  std::filesystem::path socket;  // If not empty, a Unix socket instead.

  std::string bare_host() const;
};

// PEM files.
struct TlsFiles {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path ca;  // If not empty, the other side's certificate must come from it.
};

struct ServiceLimits {
  int64_t patch_pixels = 1 << 25;
  int64_t rays = 1024;
  int64_t batch_size = 1024;
  int64_t steps = 64;
  int64_t streams = 256;
  int64_t prefetch = 64;
  uint64_t message_size = 64 << 20;
  std::optional<uint64_t> stream_memory;  // By default, all that the data leaves.

  // Throws ConfigError.
  void check(const Recipe& recipe) const;
};

struct ServiceConfig {
  ListenAddress listen;
  std::optional<ListenAddress> metrics;
  std::optional<TlsFiles> tls;
  std::filesystem::path token_file;
  bool insecure = false;
  ServiceLimits limits;
  double drain_seconds = 10;
  double client_timeout_seconds = 900;
};

std::optional<ListenAddress> parse_host_and_port(std::string_view text);

const Schema<ServiceConfig>& service_schema();

}  // namespace starfeed
