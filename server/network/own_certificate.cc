#include "server/network/own_certificate.h"

#include <openssl/ec.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "server/common/atomic_write.h"
#include "server/common/errors.h"
#include "server/common/process_identity.h"
#include "server/network/pem.h"
#include "server/network/tls_folder.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

void check_openssl(bool succeeded) {
  if (!succeeded) throw RunError("OpenSSL cannot make a certificate: give one with `tls`.");
}

template <class Write>
std::string pem_text(const Write& write) {
  const OpenSsl<BIO> out(BIO_new(BIO_s_mem()));
  check_openssl(out && write(out.get()) == 1);
  char* start = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(out.get(), &start));
  return {start, size};
}

std::string new_key() {
  const OpenSsl<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  check_openssl(key != nullptr);
  return pem_text([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string certificate_for(EVP_PKEY* key) {
  const OpenSsl<X509> owned(X509_new());
  X509* certificate = owned.get();
  check_openssl(certificate != nullptr);
  X509_NAME* subject = X509_get_subject_name(certificate);
  const auto add_name = [&](const char* field, const std::string& text) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.c_str());
    return X509_NAME_add_entry_by_txt(subject, field, MBSTRING_ASC, bytes, -1, -1, 0) == 1;
  };
  const auto add_extension = [&](int kind, const std::string& text) {
    const OpenSsl<X509_EXTENSION> made(X509V3_EXT_conf_nid(nullptr, nullptr, kind, text.c_str()));
    return made && X509_add_ext(certificate, made.get(), -1) == 1;
  };
  // Trusted certificates are looked up by their subjects, so those must differ.
  check_openssl(add_name("OU", random_id()) && add_name("CN", kDaemonName) &&
                X509_set_issuer_name(certificate, subject) == 1);
  check_openssl(X509_set_version(certificate, X509_VERSION_3) == 1 &&
                ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
                X509_set_pubkey(certificate, key) == 1);
  // Clients trust this very certificate, so dates would add nothing but failures on wrong clocks.
  check_openssl(ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "20000101000000Z") ==
                    1 &&
                ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") == 1);
  check_openssl(add_extension(NID_subject_alt_name, fmt::format("DNS:{}", kDaemonName)) &&
                add_extension(NID_basic_constraints, "critical,CA:FALSE") &&
                X509_sign(certificate, key, EVP_sha256()) > 0);
  return pem_text([&](BIO* out) { return PEM_write_bio_X509(out, certificate); });
}

// The file appears whole, and the first daemon's stays.
void create_once(const fs::path& file, const std::string& text, mode_t mode) {
  const fs::path draft = file.parent_path() / (".starfeed-" + random_id());
  std::error_code error = write_new_file(draft, text, mode);
  if (!error) fs::create_hard_link(draft, file, error);
  unlink(draft.c_str());
  if (error && error != std::errc::file_exists) {
    throw ConfigError(
        "cannot create {} for TLS ({}): set STARFEED_TLS_DIR to a folder that this user can write "
        "to and that the clients can read.",
        file.string(), error.message());
  }
}

}  // namespace

TlsMaterial temporary_certificate() {
  const std::string key = new_key();
  return {certificate_for(PemReader(key).key().get()), key, ""};
}

TlsMaterial lasting_certificate() {
  const fs::path folder = tls_folder();
  const TlsFiles files{folder / kCertificateFile, folder / kKeyFile, {}};
  const char* const prefix = "STARFEED_TLS_DIR's ";
  std::error_code ignored;
  if (!fs::exists(files.certificate, ignored)) {
    fs::create_directories(folder.parent_path(), ignored);
    mkdir(folder.c_str(), 0755);
    create_once(files.key, new_key(), 0600);
    // Of another daemon's key, if that was faster.
    const std::string key = read_secret(files.key, fmt::format("{}key", prefix));
    if (const OpenSsl<EVP_PKEY> parsed = PemReader(key).key())
      create_once(files.certificate, certificate_for(parsed.get()), 0644);
  }
  TlsMaterial material = load_tls(files, prefix);
  const OpenSsl<X509> certificate = PemReader(material.certificate).certificate();
  if (X509_check_host(certificate.get(), kDaemonName, 0, 0, nullptr) != 1) {
    throw ConfigError("{} is not for the name \"{}\": make it for that name, or give it as `tls`.",
                      files.certificate.string(), kDaemonName);
  }
  return material;
}

}  // namespace starfeed
