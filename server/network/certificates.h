// Reads and checks keys and certificates, and makes them.
#pragma once

#include "server/config/service_config.h"

namespace starfeed {

// The files' contents. Each is empty where no file was named.
struct TlsMaterial {
  std::string certificate;
  std::string key;
  std::string ca;
};

// `key` names the file in messages. Throws ConfigError.
std::string read_secret(const std::filesystem::path& file, std::string_view key);

// `prefix` goes before "certificate", "key" and "ca" in messages. Throws ConfigError.
TlsMaterial load_tls(const TlsFiles& files, std::string_view prefix);

// What OpenSSL trusts, from its file and its folder, as PEM. gRPC reads only the first file that it
// knows of.
std::string system_authorities();

// Where `tls` names none, a daemon makes a random key and signs its certificate itself.
// In memory alone. Throws RunError.
TlsMaterial temporary_certificate();

// From tls_folder(), where the first of any number of daemons makes it. Throws ConfigError.
TlsMaterial lasting_certificate();

}  // namespace starfeed
