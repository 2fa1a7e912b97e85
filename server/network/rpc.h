// gRPC, behind an interface that keeps its headers out of other files.
#pragma once

#include <memory>

#include "server/network/access.h"
#include "server/network/endpoint.h"
#include "server/service/engine.h"

namespace starfeed {

// Answers from construction on, and reports "loading" until the engine has its data.
class RpcServer {
 public:
  // All three must outlive the server. Throws ConfigError.
  RpcServer(Engine& engine, const Endpoint& endpoint, const Access& access);
  // Ends every call.
  ~RpcServer();

  int port() const { return port_; }

  void report_healthy();
  // Opens no more streams, and ends the others once their batches in flight are sent.
  void drain();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  int port_ = 0;
};

// Call before any use of gRPC. Its log goes to ours, at the debug level.
void prepare_grpc();

}  // namespace starfeed
