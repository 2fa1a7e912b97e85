// The address that the daemon listens on, checked and held before gRPC binds it. gRPC itself would
// give no reason for a used port, and would take over another daemon's Unix socket.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "server/common/file_descriptor.h"
#include "server/config/config.h"

namespace starfeed {

class Endpoint {
 public:
  // Without an address: a Unix socket in a new folder that only this user can enter.
  // Throws ConfigError.
  explicit Endpoint(const std::optional<ListenAddress>& address);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  std::string address(int bound_port) const;
  std::string requested_address() const { return address(address_.port); }
  bool is_local() const { return local_; }

 private:
  void check_port();
  void claim_socket();

  ListenAddress address_;
  bool local_ = true;
  std::filesystem::path own_folder_;
  std::filesystem::path lock_path_;
  FileDescriptor lock_;
};

}  // namespace starfeed
