#include "server/service/endpoint.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

#include "server/common/errors.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestSocketPath = sizeof(sockaddr_un::sun_path) - 1;

fs::path make_private_folder() {
  const char* preferred = std::getenv("TMPDIR");
  for (const std::string parent : {preferred == nullptr ? "" : preferred, "/tmp"}) {
    std::string folder = parent + "/starfeed-XXXXXX";
    const bool usable = parent.starts_with('/') && folder.size() + 16 < kLongestSocketPath &&
                        folder.find_first_of("%?#") == std::string::npos;
    if (usable && mkdtemp(folder.data()) != nullptr) return folder;
  }
  throw ConfigError(
      "listen: cannot make a folder for the socket in /tmp ({}): set TMPDIR to a "
      "writable folder with a short path.",
      system_message(errno));
}

bool is_loopback(const addrinfo& address) {
  if (address.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<sockaddr_in6*>(address.ai_addr)->sin6_addr);
  }
  return ntohl(reinterpret_cast<sockaddr_in*>(address.ai_addr)->sin_addr.s_addr) >> 24 == 127;
}

bool someone_listens(const fs::path& path) {
  sockaddr_un address{AF_UNIX, {}};
  path.string().copy(address.sun_path, kLongestSocketPath);
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ||
         errno != ECONNREFUSED;
}

}  // namespace

Endpoint::Endpoint(const std::optional<ListenAddress>& address)
    : address_(address.value_or(ListenAddress())) {
  if (!address) {
    own_folder_ = make_private_folder();
    address_.socket = own_folder_ / "private.socket";
  } else if (address_.socket.empty()) {
    check_port();
  } else {
    claim_socket();
  }
}

Endpoint::~Endpoint() {
  std::error_code ignored;
  for (const fs::path& path : {address_.socket, lock_path_, own_folder_}) {
    if (!path.empty()) fs::remove(path, ignored);
  }
}

std::string Endpoint::address(int bound_port) const {
  if (!address_.socket.empty()) return "unix:" + address_.socket.string();
  return fmt::format("{}:{}", address_.host, bound_port);
}

void Endpoint::check_port() {
  const std::string& name = address_.host;
  const std::string host = name.starts_with('[') ? name.substr(1, name.size() - 2) : name;
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int status =
      getaddrinfo(host.c_str(), std::to_string(address_.port).c_str(), &hints, &found);
  if (status != 0) {
    throw ConfigError(
        "listen: cannot resolve {} ({}): use an address of this host, e.g. 127.0.0.1.", name,
        gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  bool any_bound = false;
  int error = 0;
  // A name may stand for an IPv6 address too, which this host need not have.
  for (const addrinfo* each = found; each != nullptr && error != EADDRINUSE; each = each->ai_next) {
    local_ = local_ && is_loopback(*each);
    const FileDescriptor probe(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(probe.get(), each->ai_addr, each->ai_addrlen) == 0) {
      any_bound = true;
    } else {
      error = errno;
    }
  }
  if (error == EADDRINUSE) {
    throw ConfigError(
        "listen: {} is already in use: stop what listens there, or choose another "
        "port (0 picks a free one).",
        requested_address());
  }
  if (!any_bound) {
    throw ConfigError(
        "listen: cannot listen on {} ({}): use an address of this host and a port "
        "above 1023.",
        requested_address(), system_message(error));
  }
}

void Endpoint::claim_socket() {
  const std::string path = address_.socket.string();
  // gRPC reads the address as a URI.
  if (path.size() > kLongestSocketPath || path.find_first_of("%?#") != std::string::npos) {
    throw ConfigError("listen: {} is over {} bytes long or has one of % ? #: choose another path.",
                      path, kLongestSocketPath);
  }
  std::error_code ignored;
  const bool exists = fs::exists(fs::symlink_status(path, ignored));
  if (exists && !fs::is_socket(path, ignored)) {
    throw ConfigError("listen: {} exists and is not a socket: choose another path.", path);
  }
  lock_path_ = path + ".lock";
  lock_ = FileDescriptor(open(lock_path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock_.valid()) {
    throw ConfigError("listen: cannot create {} ({}): choose a path in a writable folder.", path,
                      system_message(errno));
  }
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 || (exists && someone_listens(path))) {
    throw ConfigError(
        "listen: {} is already in use: stop what listens there, or choose another "
        "path.",
        requested_address());
  }
}

}  // namespace starfeed
