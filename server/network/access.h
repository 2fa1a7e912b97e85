// Who may use a daemon: its certificates and its token, read and checked before anything listens.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "server/config/service_config.h"

namespace starfeed {

// The files' contents. Each is empty where no file was named.
struct TlsMaterial {
  std::string certificate;
  std::string key;
  std::string ca;
};

// `prefix` goes before "certificate", "key" and "ca" in messages. Throws ConfigError.
TlsMaterial load_tls(const TlsFiles& files, std::string_view prefix);

// What OpenSSL trusts, from its file and its folder, as PEM. gRPC reads only the first file that it
// knows of.
std::string system_authorities();

// From the file, or else from STARFEED_TOKEN_FILE or STARFEED_TOKEN. `key` names the file in
// messages, which never show the token. Throws ConfigError.
std::optional<std::string> load_token(const std::filesystem::path& file, std::string_view key);

class Access {
 public:
  // Open to whoever can reach the daemon.
  Access() = default;
  // Throws ConfigError.
  explicit Access(const ServiceConfig& config);

  const std::optional<TlsMaterial>& tls() const { return tls_; }
  bool has_token() const { return digest_.has_value(); }
  bool checks_clients() const { return has_token() || (tls_ && !tls_->ca.empty()); }

  // Its time does not depend on the daemon's token.
  bool accepts(std::string_view token) const;

 private:
  std::optional<TlsMaterial> tls_;
  std::optional<std::array<unsigned char, 32>> digest_;
};

// Whether this user holds the other end of a connection to a loopback port.
bool is_own_connection(int client_port, int daemon_port);

}  // namespace starfeed
