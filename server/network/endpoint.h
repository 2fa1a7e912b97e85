// An address to listen on: checked, with a reason if it is in use, and for a Unix socket held, as
// binding would take over another daemon's.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "server/common/file_descriptor.h"
#include "server/config/service_config.h"

namespace starfeed {

// The records of a name, as IP:PORT. Empty if it has none.
std::vector<std::string> numeric_addresses(const ListenAddress& address);

class Endpoint {
 public:
  // Without an address: a Unix socket in a new folder that only this user can enter.
  // `key` is the config's, for messages. Throws ConfigError.
  explicit Endpoint(const std::optional<ListenAddress>& address, const char* key = "listen");
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  struct Sockets {
    std::vector<FileDescriptor> listening;  // One for each of a name's addresses.
    int port = 0;
  };
  // With `owner_only`, a Unix socket is closed to others whatever the umask. Throws ConfigError.
  Sockets listen(bool owner_only = true) const;

  std::string address(int bound_port) const;
  std::string requested_address() const { return address(address_.port); }
  // With this host's name in place of a wildcard.
  std::string reachable_address(int bound_port) const;
  bool is_local() const { return local_; }
  bool is_tcp() const { return address_.socket.empty(); }

 private:
  bool is_wildcard() const;
  void check_port();
  void claim_socket();

  ListenAddress address_;
  const char* key_;
  std::string numeric_;  // The first of the host's addresses that could be bound.
  bool local_ = true;
  std::filesystem::path private_folder_;
  std::filesystem::path lock_path_;
  FileDescriptor lock_;
};

}  // namespace starfeed
