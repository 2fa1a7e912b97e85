#include "server/network/metrics_server.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

#include "server/common/errors.h"
#include "server/network/endpoint.h"
#include "server/network/pem.h"
#include "server/network/socket_owners.h"

namespace starfeed {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

struct Page {
  Page& family(MetricType type, const std::string& name, const char* help) {
    families.push_back({"starfeed_" + name, help, type, {}});
    return *this;
  }
  Page& counter(const std::string& name, const char* help) {
    return family(MetricType::Counter, name + "_total", help);
  }
  Page& gauge(const char* name, const char* help) { return family(MetricType::Gauge, name, help); }

  template <class Number>
  Page& add(const Number& value, const char* label = nullptr, std::string_view text = {}) {
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    if (label != nullptr) metric.label.push_back({label, std::string(text)});
    return *this;
  }

  std::vector<MetricFamily> families;
};

double resident_bytes() {
  double size = 0, pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void add_work(const Counters& counters, Page& page) {
  const auto sent = [&](const char* name, const char* help, auto member) {
    page.counter(name, help)
        .add(counters.shared.*member, "transport", "shm")
        .add(counters.packed.*member, "transport", "grpc");
  };
  sent("batches", "Batches sent.", &Counters::Sent::batches);
  sent("patches", "Patches sent.", &Counters::Sent::patches);
  sent("sent_bytes", "Bytes of the batches sent.", &Counters::Sent::bytes);
  page.counter("batch_seconds", "Time spent making batches.").add(counters.batch_seconds);
  page.counter("stage_seconds", "Time spent in each stage of a patch.");
  for (size_t i = 0; i < kStageCount; ++i)
    page.add(counters.stage_seconds[i], "stage", kStageNames[i]);
  page.counter("errors", "Calls that were refused or failed.");
  for (size_t i = 0; i < counters.errors.size(); ++i)
    page.add(counters.errors[i], "kind", Counters::kErrorNames[i]);
}

// In Prometheus's text format.
std::string metrics_text(const Engine& engine) {
  Page page;
  const Dataset* data = engine.data();
  page.gauge("serving", "1 unless the daemon is loading or draining, or has failed.")
      .add(data != nullptr && !engine.is_draining() && !engine.device_failure());
  add_work(engine.counters(), page);
  page.gauge("threads", "Compute threads.").add(engine.config().thread_count());
  page.gauge("streams", "Open streams.").add(engine.counters().streams);
  page.gauge("queued_batches", "Batches that wait for a thread.").add(engine.queued());
  page.gauge("stream_memory_bytes", "Memory granted to streams.").add(engine.granted_bytes());
  page.gauge("resident_bytes", "The process's resident memory.").add(resident_bytes());
  if (data != nullptr) {
    page.gauge("data_bytes", "The images and masks.")
        .add(data->bytes_in_memory(), "place", "memory")
        .add(data->bytes_in_cache(), "place", "cache");
  }
  return prometheus::TextSerializer().Serialize(page.families);
}

constexpr size_t kMostScrapes = 16;
constexpr size_t kLongestRequest = 16384;

std::shared_ptr<SSL_CTX> tls_context(const TlsMaterial& tls) {
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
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

MetricsServer::MetricsServer(const ListenAddress& address, const Engine& engine,
                             const Access& access)
    : engine_(engine), access_(access) {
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
  if (access.tls()) tls_ = tls_context(*access.tls());
  listener_.emplace(std::move(sockets.listening),
                    Listener::Options{.checks_clients = true, .most_pending = kMostScrapes});
  listener_->start([this](int /*listening*/, int connection) { start(connection); });
}

void MetricsServer::start(int connection) try {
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

void MetricsServer::serve(const FileDescriptor& connection) const {
  fcntl(connection.get(), F_SETFL, 0);  // It blocks from here on.
  const bool is_encrypted = tls_ && begins_with_tls(connection.get());
  OpenSsl<BIO> link(BIO_new_socket(connection.get(), BIO_NOCLOSE));
  if (is_encrypted) link.reset(BIO_push(BIO_new_ssl(tls_.get(), 0), link.release()));
  const std::string request = read_request(link.get());
  if (request.empty()) return;
  const std::string response = answer(request, connection.get(), is_encrypted);
  BIO_write(link.get(), response.data(), static_cast<int>(response.size()));
}

std::string MetricsServer::answer(const std::string& request, int connection,
                                  bool is_encrypted) const {
  if (!is_from_this_user(connection)) {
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

}  // namespace starfeed
