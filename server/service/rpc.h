// gRPC, behind an interface that keeps its headers in one source file.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "server/service/endpoint.h"
#include "server/service/engine.h"

namespace starfeed {

namespace v1 {
class GetStatusResponse;
}

// Answers from construction on, and reports "loading" until the engine has its data.
class RpcServer {
 public:
  // Both must outlive the server. Throws ConfigError.
  RpcServer(Engine& engine, const Endpoint& endpoint);
  // Ends every call.
  ~RpcServer();

  const std::string& address() const { return address_; }

  void report_healthy();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::string address_;
};

// Throws RunError.
v1::GetStatusResponse ask_status(const std::string& address, std::chrono::milliseconds timeout);

}  // namespace starfeed
