#include "server/network/access.h"

#include <openssl/sha.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "server/common/errors.h"
#include "server/network/own_certificate.h"
#include "server/network/pem.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShortestToken = 16;
constexpr size_t kLongestToken = 4096;

std::array<unsigned char, 32> digest_of(std::string_view token) {
  std::array<unsigned char, 32> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

std::string checked_token(std::string_view written, std::string_view source) {
  std::string text(trimmed(without_bom(written)));
  if (text.size() < kShortestToken || text.size() > kLongestToken ||
      !std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw ConfigError(
        "{} must hold one token of {} to {} ASCII characters, without spaces: make one with "
        "`openssl rand -hex 32`.",
        source, kShortestToken, kLongestToken);
  }
  return text;
}

TlsMaterial certificate_by(Access::Handover handover) {
  if (handover == Access::Handover::kParentProcess) return temporary_certificate();
  try {
    return lasting_certificate();
  } catch (const ConfigError& error) {
    if (handover == Access::Handover::kTlsFolder) throw;
    spdlog::warn("only clients that read the announcement can verify this daemon: {}",
                 error.what());
    return temporary_certificate();
  }
}

}  // namespace

std::string read_secret(const fs::path& file, std::string_view key) {
  std::string text(size_t{4} << 20, '\0');
  std::ifstream in(file, std::ios::binary);
  in.read(text.data(), std::ssize(text));
  if (!in.eof()) {
    throw ConfigError("{}: {} cannot be read ({}): name a file that this user can read.", key,
                      file.string(), in ? "it is over 4 MiB" : system_message(errno));
  }
  return text.substr(0, in.gcount());
}

TlsMaterial load_tls(const TlsFiles& files, std::string_view prefix) {
  TlsMaterial material;
  const auto certificate_in = [&](const fs::path& file, const char* name, std::string& text) {
    text = read_secret(file, fmt::format("{}{}", prefix, name));
    auto certificate = PemReader(text).certificate();
    if (!certificate) {
      throw ConfigError("{}{}: {} holds no certificate: give it in PEM format.", prefix, name,
                        file.string());
    }
    return certificate;
  };
  if (!files.ca.empty()) certificate_in(files.ca, "ca", material.ca);
  if (files.certificate.empty()) return material;

  const auto certificate = certificate_in(files.certificate, "certificate", material.certificate);
  if (X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0) {
    throw ConfigError("{}certificate: {} has expired: renew it.", prefix,
                      files.certificate.string());
  }
  material.key = read_secret(files.key, fmt::format("{}key", prefix));
  const auto key = PemReader(material.key).key();
  if (!key) {
    throw ConfigError("{}key: {} holds no private key: give it in PEM format, with no passphrase.",
                      prefix, files.key.string());
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    throw ConfigError("{}key: {} is not the key of {}: name the one that it was made with.", prefix,
                      files.key.string(), files.certificate.string());
  }
  const int type = EVP_PKEY_base_id(key.get());
  if (type != EVP_PKEY_RSA && (type != EVP_PKEY_EC || EVP_PKEY_bits(key.get()) > 384)) {
    throw ConfigError(
        "{}key: {} is of a kind that Python's gRPC cannot verify: use RSA, P-256 or P-384.", prefix,
        files.key.string());
  }
  return material;
}

std::string system_authorities() {
  const auto place = [](const char* variable, const char* otherwise) {
    const char* value = std::getenv(variable);
    return std::string(value != nullptr ? value : otherwise);
  };
  std::vector<fs::path> files{
      place(X509_get_default_cert_file_env(), X509_get_default_cert_file())};
  std::istringstream folders(place(X509_get_default_cert_dir_env(), X509_get_default_cert_dir()));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
      // OpenSSL finds them by their hashes, as in 5ed36f99.0.
      if (file.stem().string().size() == 8 && file.has_extension() &&
          parse_number<int>(file.extension().string().substr(1)))
        files.push_back(file);
    }
  }
  std::string all;
  for (const fs::path& file : files)
    all += (std::ostringstream() << std::ifstream(file).rdbuf()).str() + '\n';
  return std::string(trimmed(all));
}

std::optional<std::string> load_token(const fs::path& file, std::string_view key) {
  const auto from_file = [](const fs::path& path, std::string_view name) {
    return checked_token(read_secret(path, name), fmt::format("{}: {}", name, path.string()));
  };
  if (!file.empty()) return from_file(file, key);
  if (const char* path = std::getenv("STARFEED_TOKEN_FILE"))
    return from_file(path, "STARFEED_TOKEN_FILE");
  if (const char* token = std::getenv("STARFEED_TOKEN"))
    return checked_token(token, "STARFEED_TOKEN");
  return std::nullopt;
}

Access::Access(const ServiceConfig& config, Handover handover) : insecure_(config.insecure) {
  if (config.tls) tls_ = load_tls(*config.tls, "tls.");
  if (const auto token = load_token(config.token_file, "token_file")) digest_ = digest_of(*token);
  if (has_token() && !tls_ && !insecure_) {
    tls_ = certificate_by(handover);
    own_certificate_ = tls_->certificate;
  }
}

bool Access::accepts(std::string_view token) const {
  return !digest_ || CRYPTO_memcmp(digest_of(token).data(), digest_->data(), digest_->size()) == 0;
}

}  // namespace starfeed
