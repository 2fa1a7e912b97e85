// OpenSSL's objects, owned, and read from PEM text.
#pragma once

#include <openssl/pem.h>

#include <memory>
#include <string>

namespace starfeed {

struct OpenSslFree {
  void operator()(BIO* bio) const { BIO_free_all(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(X509_EXTENSION* extension) const { X509_EXTENSION_free(extension); }
};

template <class T>
using OpenSsl = std::unique_ptr<T, OpenSslFree>;

// Reads one item after another. Each is null if the text has no more of its kind.
class PemReader {
 public:
  // The text must outlive the reader.
  explicit PemReader(const std::string& text)
      : source_(BIO_new_mem_buf(text.data(), static_cast<int>(text.size()))) {}

  OpenSsl<X509> certificate() {
    return OpenSsl<X509>(PEM_read_bio_X509(source_.get(), nullptr, no_password, nullptr));
  }
  OpenSsl<EVP_PKEY> key() {
    return OpenSsl<EVP_PKEY>(PEM_read_bio_PrivateKey(source_.get(), nullptr, no_password, nullptr));
  }

 private:
  static int no_password(char* /*buffer*/, int /*size*/, int /*writes*/, void* /*data*/) {
    return -1;
  }

  OpenSsl<BIO> source_;
};

}  // namespace starfeed
