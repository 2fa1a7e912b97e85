#include "server/network/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>

#include "server/common/errors.h"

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
      !std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) {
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
