// Prometheus metrics over HTTP, read from the engine at each scrape.
#pragma once

#include <memory>
#include <string>

#include "server/network/access.h"
#include "server/service/engine.h"

namespace starfeed {

class MetricsServer {
 public:
  // Beyond loopback, a scrape needs the token as its password. The engine and the access must
  // outlive the server. Throws ConfigError.
  MetricsServer(const ListenAddress& address, const Engine& engine, const Access& access);
  ~MetricsServer();

  const std::string& url() const { return url_; }

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::string url_;
};

}  // namespace starfeed
