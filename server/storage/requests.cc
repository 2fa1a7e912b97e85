#include "server/storage/requests.h"

#include <dlfcn.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <random>
#include <thread>

#include "kernels/base/cancellation.h"
#include "kernels/base/mutex.h"
#include "server/common/errors.h"
#include "server/common/process_identity.h"
#include "server/storage/address.h"
#include "server/storage/aws.h"
#include "server/storage/disk_cache.h"
#include "server/storage/options.h"

namespace starfeed {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Of a host or a bucket.
struct Server {
  bool has_answered = false;
  int64_t first_date = 0;
  std::string region;
  std::string bucket_url;
  Clock::time_point next_warning;
};

struct Servers {
  Mutex mutex;
  std::map<std::string, Server> by_origin ABSL_GUARDED_BY(mutex);
};

Servers& known_servers() {
  static auto* const kAll = new Servers;
  return *kAll;
}

template <class Use>
auto with_server(const std::filesystem::path& address, const Use& use) {
  Servers& all = known_servers();
  const MutexLock lock(all.mutex);
  return use(all.by_origin[origin_of(address)]);
}

HttpGet load_http_module() {
  const std::string path = installed_file("libstarfeed_http.so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, kHttpGetName);
  if (entry == nullptr)
    throw DataError("addresses cannot be read ({}): install Starfeed again.", dlerror());
  return reinterpret_cast<HttpGet>(entry);
}

// The wheel's libcurl does not know where a system keeps them.
std::string trusted_certificates() {
  if (const auto named = environment_variable("SSL_CERT_FILE")) return *named;
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(file, R_OK) == 0) return file;
  }
  return "";
}

HttpReply send_once(HttpRequest http, const Request& request) {
  constexpr size_t kErrorBytes = 4096;
  static const HttpGet kGet = load_http_module();
  if (!request.range.empty()) http.headers.push_back("Range: bytes=" + request.range);
  if (http.certificates.empty()) http.certificates = trusted_certificates();
  http.most_bytes = std::max(request.most_bytes, kErrorBytes);
  http.file = request.file;
  http.stall_seconds = std::clamp(storage_options().timeout_seconds / 4, 1.0, 30.0);
  http.cancelled = CancellationScope::current();
  if (http.file >= 0 && (ftruncate(http.file, 0) != 0 || lseek(http.file, 0, SEEK_SET) != 0))
    refuse_disk_cache(errno);
  HttpReply reply;
  kGet(http, reply);
  throw_if_cancelled();
  if (reply.file_error != 0) refuse_disk_cache(reply.file_error);
  // rclone's S3 server sends a part under the status of the whole.
  if (reply.status == 200 && !request.range.empty() && reply.headers.contains("content-range"))
    reply.status = 206;
  return reply;
}

// It is never signed.
HttpRequest redirected(const HttpRequest& first, const std::string& url) {
  return {.url = redirected_url(first.url, url),
          .certificates = first.certificates,
          .is_redirected = true};
}

HttpReply follow(const Request& request) {
  constexpr int kMostRedirects = 8;
  const std::filesystem::path& address = request.address;
  const auto first_request = [&] {
    if (!is_on_s3(address)) return HttpRequest{url_of(address)};
    return s3_request(request.listing.empty() ? address.native() : origin_of(address),
                      request.listing, with_server(address, [](Server& s) { return s.region; }));
  };
  HttpRequest first = first_request();
  HttpReply reply = send_once(first, request);
  const std::string region = reply.header("x-amz-bucket-region");
  if (is_on_s3(address) && reply.status >= 300 && !region.empty() && region != first.region) {
    with_server(address, [&](Server& server) { server.region = region; });
    reply = send_once(first = first_request(), request);
  }
  for (int count = 0; reply.status / 100 == 3 && !reply.redirect.empty(); ++count) {
    const bool is_unsafe = first.url.starts_with("https") && !reply.redirect.starts_with("https");
    if (is_unsafe || count == kMostRedirects) {
      throw DataError("{} redirects {}: give the address that it ends at.", address.string(),
                      is_unsafe ? "to an address without encryption" : "too often");
    }
    reply = send_once(redirected(first, reply.redirect), request);
  }
  return reply;
}

// The rest of S3's error holds the key's id and what was signed.
std::string error_code_in(const HttpReply& reply) {
  static const RE2 kCode(R"(<Code>(\w{1,64})</Code>)", RE2::Latin1);
  std::string code;
  if (reply.status >= 300) RE2::PartialMatch(reply.body, kCode, &code);
  return code;
}

bool is_web_page(const HttpReply& reply) {
  static const RE2 kPage(R"((?i)^(?:\xEF\xBB\xBF)?\s*<(?:!doctype html|html|head|body))",
                         RE2::Latin1);
  return reply.status == 200 && (RE2::PartialMatch(reply.body, kPage) ||
                                 (reply.header("content-type").starts_with("text/html") &&
                                  trimmed(reply.body).starts_with('<')));
}

bool says_missing(const Request& request, const HttpReply& reply) {
  const std::string code = error_code_in(reply);
  if (!reply.failure.empty() || !request.listing.empty()) return false;
  if (is_on_s3(request.address)) return reply.status == 404 && code == "NoSuchKey";
  return (reply.status == 404 || reply.status == 410) && code != "NoSuchBucket" &&
         code != "ContainerNotFound";
}

struct Fault {
  enum class Retry { kNever, kIfServerIsKnown, kAlways };

  std::string what;
  std::string_view remedy;
  Retry retry;
};

std::optional<Fault> fault_of(const Request& request, const HttpReply& reply) {
  using enum Fault::Retry;
  constexpr std::string_view kCheck = "check the address, the server and the network";
  constexpr std::string_view kLater = "try again later, or raise storage_timeout";
  if (!reply.failure.empty()) {
    const auto retry = reply.status == 0 ? kIfServerIsKnown : kAlways;
    return Fault{reply.failure, kCheck, reply.is_failure_final ? kNever : retry};
  }
  if (is_web_page(reply)) {
    return Fault{"the server sends a web page",
                 "give the address of the file itself. HTTP cannot list a folder, so list its "
                 "files in data.manifest",
                 kIfServerIsKnown};
  }
  if (reply.status == 200 ||
      (!request.range.empty() && (reply.status == 206 || reply.status == 416))) {
    if (!request.is_intact || request.is_intact(reply)) return std::nullopt;
    return Fault{"the reply is not whole", kCheck, kIfServerIsKnown};
  }
  const std::string code = error_code_in(reply);
  const std::string what = fmt::format("HTTP {}{}{}", reply.status, code.empty() ? "" : " ", code);
  if (reply.status >= 500 || reply.status == 408 || reply.status == 429 || code == "RequestTimeout")
    return Fault{what, kLater, kAlways};
  // Whoever may read a bucket may still be forbidden to list it.
  if (!request.listing.empty() && code == "AccessDenied") return std::nullopt;
  if (reply.status == 401 || reply.status == 403 || code == "ExpiredToken") {
    return Fault{what,
                 is_on_s3(request.address)
                     ? "check the AWS keys, or for a public bucket set s3.anonymous: true. Zarr "
                       "needs the right to list the bucket too"
                     : "check that it is public, or that its signature has not expired. Zarr needs "
                       "a server that answers 404 for a missing file, or an s3:// address",
                 kNever};
  }
  return Fault{what, kCheck, code.empty() ? kIfServerIsKnown : kNever};
}

// A cache repeats an old reply's date, and says how old that is.
int64_t present_time(const HttpReply& reply) {
  return reply.date > 0 ? reply.date + parse_number<int>(reply.header("age")).value_or(0) : 0;
}

// By a random share, so that a fleet does not come back all at once.
void back_off(int tries) {
  thread_local std::minstd_rand random(std::random_device{}());
  const double longest = std::min(0.1 * std::exp2(tries), 5.0);
  const auto end =
      Clock::now() + Seconds(std::uniform_real_distribution(longest / 2, longest)(random));
  while (Clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    throw_if_cancelled();
  }
}

}  // namespace

std::optional<HttpReply> send_request(const Request& request) {
  constexpr int kFirstTries = 3;  // A server that has never answered is more likely misspelt.
  const std::filesystem::path& address = request.address;
  Clock::time_point first_fault;
  for (int tries = 1;; ++tries) {
    HttpReply reply = follow(request);
    const bool is_missing = says_missing(request, reply);
    const std::optional<Fault> fault = is_missing ? std::nullopt : fault_of(request, reply);
    const bool is_known = with_server(address, [&](Server& server) {
      if (fault || is_missing) return server.has_answered;
      if (!server.has_answered) server.first_date = present_time(reply);
      return server.has_answered = true;
    });
    if (is_missing) return std::nullopt;
    if (!fault) return reply;
    if (tries == 1) first_fault = Clock::now();  // A download may have gone well for long.
    const double waited = Seconds(Clock::now() - first_fault).count();
    if (fault->retry == Fault::Retry::kNever || waited > storage_options().timeout_seconds ||
        (fault->retry != Fault::Retry::kAlways && !is_known && tries == kFirstTries))
      throw DataError("{} cannot be read ({}): {}.", address.string(), fault->what, fault->remedy);
    with_server(address, [&](Server& server) {
      if (tries < kFirstTries || Clock::now() < server.next_warning) return;
      server.next_warning = Clock::now() + std::chrono::seconds(10);
      spdlog::warn("{} cannot be read ({}): trying again", printable(address.string()),
                   fault->what);
    });
    back_off(tries - 1);
  }
}

std::string destination_of(const std::filesystem::path& address) {
  if (!is_on_s3(address)) return url_of(address);
  const std::string origin = origin_of(address);
  return with_server(address, [&](Server& server) {
    if (server.bucket_url.empty()) server.bucket_url = s3_request(origin, "", "").url;
    return server.bucket_url + address.native().substr(origin.size());
  });
}

int64_t first_contact_with(const std::filesystem::path& address) {
  return with_server(address, [](Server& server) { return server.first_date; });
}

}  // namespace starfeed
