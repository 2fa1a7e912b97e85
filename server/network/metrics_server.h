// Serves the metrics over HTTP or HTTPS. Prometheus's own server cannot say who is connected.
#pragma once

#include <memory>
#include <string>

#include "server/network/access.h"
#include "server/service/engine.h"

namespace starfeed {

// This user may scrape over loopback. Anyone else needs HTTPS, and the token as the password.
class MetricsServer {
 public:
  // The engine and the access must outlive the server. Throws ConfigError.
  MetricsServer(const ListenAddress& address, const Engine& engine, const Access& access);
  ~MetricsServer();

  const std::string& url() const { return url_; }

 private:
  class Scrapes;
  std::unique_ptr<Scrapes> scrapes_;
  std::string url_;
};

}  // namespace starfeed
