#include <curl/curl.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "server/storage/http.h"

namespace starfeed {
namespace {

struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpReply& reply;
  bool is_forbidden = false;
};

size_t on_body(const char* bytes, size_t /*one*/, size_t count, Transfer* transfer) {
  const HttpRequest& request = transfer->request;
  HttpReply& reply = transfer->reply;
  curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply.status);
  if (reply.body.empty()) {
    curl_off_t length = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    reply.body.reserve(std::min<size_t>(std::max<curl_off_t>(length, 0), request.most_bytes));
  }
  const size_t room = request.most_bytes - reply.body.size();
  reply.body.append(bytes, std::min(count, room));
  if (request.file < 0 || reply.status != 200) {
    reply.is_longer = count > room;
    return reply.is_longer ? 0 : count;
  }
  const ssize_t written = write(request.file, bytes, count);
  if (written != static_cast<ssize_t>(count)) reply.file_error = written < 0 ? errno : ENOSPC;
  return reply.file_error == 0 ? count : 0;
}

int on_progress(Transfer* transfer, curl_off_t /*total*/, curl_off_t /*received*/,
                curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return transfer->request.cancelled != nullptr && *transfer->request.cancelled ? 1 : 0;
}

// Link-local addresses, and the one that AWS uses under IPv6.
bool may_serve_metadata(const curl_sockaddr& to) {
  const auto* bytes = reinterpret_cast<const char*>(&to.addr);
  std::string_view address(bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
  if (to.family == AF_INET6) {
    address = {bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
    if (!address.starts_with({"\0\0\0\0\0\0\0\0\0\0\xFF\xFF", 12}))
      return address.starts_with("\xFE\x80") || address.starts_with({"\xFD\x00\x0E\xC2", 4});
    address.remove_prefix(12);
  }
  return address.starts_with("\xA9\xFE");
}

curl_socket_t open_socket(Transfer* transfer, curlsocktype /*purpose*/, curl_sockaddr* to) {
  transfer->is_forbidden = transfer->request.is_redirected && may_serve_metadata(*to);
  return transfer->is_forbidden ? CURL_SOCKET_BAD
                                : socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

// Each thread keeps its connections open.
CURL* handle_of_thread() {
  [[maybe_unused]] static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> kHandle(curl_easy_init(),
                                                                    curl_easy_cleanup);
  curl_easy_reset(kHandle.get());
  return kHandle.get();
}

void read_headers(CURL* curl, HttpReply& reply) {
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  for (curl_header* each = nullptr;
       (each = curl_easy_nextheader(curl, CURLH_HEADER, -1, each)) != nullptr;) {
    std::string name = each->name;
    std::ranges::transform(name, name.begin(), [](uint8_t letter) { return std::tolower(letter); });
    reply.headers[name] = each->value;
  }
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) reply.redirect = redirect;
  reply.date = curl_getdate(reply.header("date").c_str(), nullptr);
  reply.modified = curl_getdate(reply.header("last-modified").c_str(), nullptr);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void starfeed_http_get(const HttpRequest& request,
                                                                 HttpReply& reply) {
  CURL* curl = handle_of_thread();
  Transfer transfer{curl, request, reply};
  curl_slist* headers = nullptr;
  for (const std::string& header : request.headers)
    headers = curl_slist_append(headers, header.c_str());
  const auto patience = static_cast<int64_t>(request.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "starfeed");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &transfer);
  if (!request.certificates.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, request.certificates.c_str());
  if (!request.key_id.empty()) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, ("aws:amz:" + request.region + ":s3").c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.key_id.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.secret_key.c_str());
  }
  const CURLcode result = curl_easy_perform(curl);
  curl_slist_free_all(headers);
  read_headers(curl, reply);
  if (result == CURLE_OK || reply.is_longer) return;
  reply.failure =
      transfer.is_forbidden ? "it redirects to a link-local address" : curl_easy_strerror(result);
  reply.is_failure_final = transfer.is_forbidden || result == CURLE_PEER_FAILED_VERIFICATION ||
                           result == CURLE_URL_MALFORMAT || result == CURLE_SSL_CACERT_BADFILE ||
                           result == CURLE_UNSUPPORTED_PROTOCOL;
}

}  // namespace starfeed
