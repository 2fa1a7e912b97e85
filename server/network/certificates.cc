#include "server/network/certificates.h"

#include <openssl/ec.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <sstream>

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
  check_openssl(ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "20000101000000Z") > 0);
  check_openssl(ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") > 0);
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
  const auto chosen_file = environment_variable(X509_get_default_cert_file_env());
  const auto chosen_folders = environment_variable(X509_get_default_cert_dir_env());
  std::vector<fs::path> files{chosen_file.value_or(X509_get_default_cert_file())};
  std::istringstream folders(chosen_folders.value_or(X509_get_default_cert_dir()));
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
