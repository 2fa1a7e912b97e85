// Who may use a daemon: its certificates and its token, read and checked before anything listens.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "server/network/certificates.h"

namespace starfeed {

// From the file, or else from STARFEED_TOKEN_FILE or STARFEED_TOKEN. `key` names the file in
// messages, which never show the token. Throws ConfigError.
std::optional<std::string> load_token(const std::filesystem::path& file, std::string_view key);

class Access {
 public:
  // How clients learn of a certificate that the daemon makes for itself.
  enum class Handover { kTlsFolder, kAnnouncementToo, kParentProcess };

  // Without a token or TLS.
  explicit Access(bool insecure) : insecure_(insecure) {}
  // A token brings TLS with it, unless the config is insecure. Throws ConfigError.
  Access(const ServiceConfig& config, Handover handover);

  const std::optional<TlsMaterial>& tls() const { return tls_; }
  // Empty unless the daemon has made it.
  const std::string& own_certificate() const { return own_certificate_; }
  bool is_insecure() const { return insecure_; }
  bool has_token() const { return digest_.has_value(); }
  bool checks_clients() const { return has_token() || (tls_ && !tls_->ca.empty()); }
  bool is_owner_only() const { return !checks_clients() && !insecure_; }

  // Its time does not depend on the daemon's token.
  bool accepts(std::string_view token) const;

 private:
  bool insecure_;
  std::optional<TlsMaterial> tls_;
  std::string own_certificate_;
  std::optional<std::array<unsigned char, 32>> digest_;
};

}  // namespace starfeed
