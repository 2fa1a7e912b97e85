#include "server/network/metrics_server.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <future>
#include <list>

#include "server/common/errors.h"
#include "server/network/endpoint.h"
#include "server/network/listener.h"
#include "server/network/metrics.h"
#include "server/network/own_connection.h"
#include "server/network/pem.h"

namespace starfeed {
namespace {

constexpr size_t kMostScrapes = 16;
constexpr size_t kLongestRequest = 16384;

using TlsContext = std::shared_ptr<SSL_CTX>;

TlsContext tls_context(const TlsMaterial& tls) {
  const TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  PemReader chain(tls.certificate);
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) != 1 ||
      SSL_CTX_use_certificate(context.get(), chain.certificate().get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), PemReader(tls.key).key().get()) != 1) {
    throw ConfigError("metrics: OpenSSL refuses the daemon's certificate: use a stronger key.");
  }
  while (const OpenSsl<X509> issuer = chain.certificate())
    SSL_CTX_add1_chain_cert(context.get(), issuer.get());
  return context;
}

bool begins_with_tls(int connection) {
  constexpr char kHandshakeRecord = 22;
  char first = 0;
  return recv(connection, &first, 1, MSG_PEEK) == 1 && first == kHandshakeRecord;
}

// The request line and the headers. Empty if they do not come whole.
std::string read_request(BIO* link) {
  std::string request(kLongestRequest, '\0');
  for (size_t size = 0, count = 0;
       size < request.size() && BIO_read_ex(link, &request[size], request.size() - size, &count);
       size += count) {
    if (const size_t end = request.find("\r\n\r\n"); end != std::string::npos)
      return request.substr(0, end);
  }
  return "";
}

// Of HTTP's basic authentication, with any user name.
std::string password_in(const std::string& request) {
  for (const absl::string_view line : absl::StrSplit(request, "\r\n")) {
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(": \t"), absl::SkipEmpty());
    std::string pair;
    if (words.size() == 3 && absl::EqualsIgnoreCase(words[0], "authorization") &&
        absl::EqualsIgnoreCase(words[1], "basic") && absl::Base64Unescape(words[2], &pair))
      return pair.substr(pair.find(':') + 1);
  }
  return "";
}

std::string http_response(std::string_view status, std::string_view body) {
  return fmt::format(
      "HTTP/1.1 {}\r\n{}Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, status.starts_with("401") ? "WWW-Authenticate: Basic realm=\"starfeed\"\r\n" : "",
      body.size(), body);
}

}  // namespace

// Each has a thread. None is admitted, so the listener bounds their number and their time.
class MetricsServer::Scrapes {
 public:
  Scrapes(std::vector<FileDescriptor> sockets, const Engine& engine, const Access& access)
      : engine_(engine),
        access_(access),
        tls_(access.tls() ? tls_context(*access.tls()) : nullptr),
        listener_(std::move(sockets), {.checks_clients = true, .most_pending = kMostScrapes}) {
    listener_.start([this](int /*listening*/, int connection) { start(connection); });
  }
  ~Scrapes() { listener_.stop(); }

 private:
  void start(int connection) try {
    FileDescriptor owned(connection);
    running_.remove_if([](const std::future<void>& scrape) {
      return scrape.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    running_.push_back(std::async(std::launch::async, [this, link = std::move(owned)]() mutable {
      serve(FileDescriptor(std::move(link)));
    }));
  } catch (const std::system_error& error) {
    spdlog::debug("dropped a scrape: {}", error.what());
  }

  void serve(const FileDescriptor& connection) const {
    fcntl(connection.get(), F_SETFL, 0);  // It blocks from here on.
    const bool is_encrypted = tls_ && begins_with_tls(connection.get());
    OpenSsl<BIO> link(BIO_new_socket(connection.get(), BIO_NOCLOSE));
    if (is_encrypted) link.reset(BIO_push(BIO_new_ssl(tls_.get(), 0), link.release()));
    const std::string request = read_request(link.get());
    if (request.empty()) return;
    const std::string response = answer(request, connection.get(), is_encrypted);
    BIO_write(link.get(), response.data(), static_cast<int>(response.size()));
  }

  std::string answer(const std::string& request, int connection, bool is_encrypted) const {
    if (!is_own_connection(connection)) {
      if (!access_.is_insecure() && !access_.has_token())
        return http_response("403 Forbidden", "The daemon has no token, so it serves its user.\n");
      if (!access_.is_insecure() && !is_encrypted)
        return http_response("403 Forbidden", "Use https, with the token as the password.\n");
      if (!access_.accepts(password_in(request)))
        return http_response("401 Unauthorized", "Give the token as the password.\n");
    }
    if (!request.starts_with("GET /metrics ") && !request.starts_with("GET /metrics?"))
      return http_response("404 Not Found", "Ask for GET /metrics.\n");
    return http_response("200 OK", metrics_text(engine_));
  }

  const Engine& engine_;
  const Access& access_;
  const TlsContext tls_;
  Listener listener_;
  std::list<std::future<void>> running_;  // Of the listener's thread, until it has stopped.
};

MetricsServer::MetricsServer(const ListenAddress& address, const Engine& engine,
                             const Access& access) {
  const Endpoint endpoint(address, "metrics");
  if (!endpoint.is_local() && !access.has_token() && !access.is_insecure()) {
    throw ConfigError(
        "metrics: {} is beyond loopback, and nothing guards it: set token_file, whose token is "
        "then the scrape's password, or insecure: true.",
        endpoint.requested_address());
  }
  Endpoint::Sockets sockets = endpoint.listen();
  url_ = fmt::format("{}://{}/metrics", access.tls() && !endpoint.is_local() ? "https" : "http",
                     endpoint.address(sockets.port));
  scrapes_ = std::make_unique<Scrapes>(std::move(sockets.listening), engine, access);
}

MetricsServer::~MetricsServer() = default;

}  // namespace starfeed
