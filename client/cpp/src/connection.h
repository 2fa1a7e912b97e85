// Hides gRPC, whose headers compile slowly.
#pragma once

#include "starfeed/client.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

// One Stream call, cancelled when it is destroyed.
class Call {
 public:
  virtual ~Call() = default;
  virtual void send(const v1::StreamRequest& request) = 0;
  // Throws a Failure, and the end of the call, as an Error.
  virtual v1::StreamResponse receive() = 0;
};

// Returns once the daemon is serving.
std::shared_ptr<const Connection> connect(const std::string& address,
                                          std::chrono::milliseconds timeout, const Access& access);
std::chrono::milliseconds timeout_of(const std::shared_ptr<const Connection>& connection);
// Throws if the daemon is silent, or has another protocol.
v1::GetStatusResponse status_of(const std::shared_ptr<const Connection>& connection);
std::unique_ptr<Call> start_call(const std::shared_ptr<const Connection>& connection);

}  // namespace starfeed::client
