// Serves the metrics over HTTP or HTTPS. Prometheus's own server cannot say who is connected.
#pragma once

#include <future>
#include <list>
#include <memory>

#include "server/network/access.h"
#include "server/network/listener.h"
#include "server/service/engine.h"

struct ssl_ctx_st;  // OpenSSL's SSL_CTX.

namespace starfeed {

// This user may scrape over loopback. Anyone else needs HTTPS, and the token as the password.
class MetricsServer {
 public:
  // The engine and the access must outlive the server. Throws ConfigError.
  MetricsServer(const ListenAddress& address, const Engine& engine, const Access& access);
  ~MetricsServer() { listener_->stop(); }

  const std::string& url() const { return url_; }

 private:
  // Each scrape has a thread. None is admitted, so the listener bounds their number and their time.
  void start(int connection);
  void serve(const FileDescriptor& connection) const;
  std::string answer(const std::string& request, int connection, bool is_encrypted) const;

  const Engine& engine_;
  const Access& access_;
  std::string url_;
  std::shared_ptr<ssl_ctx_st> tls_;
  std::optional<Listener> listener_;
  std::list<std::future<void>> running_;  // Of the listener's thread, until it has stopped.
};

}  // namespace starfeed
