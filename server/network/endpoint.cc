#include "server/network/endpoint.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "server/common/errors.h"
#include "server/network/socket_owners.h"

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
      "listen: cannot make a folder for the socket in /tmp ({}): set TMPDIR to a writable folder "
      "with a short path.",
      system_message(errno));
}

sockaddr_un unix_address(const fs::path& path) {
  sockaddr_un address{AF_UNIX, {}};
  path.string().copy(address.sun_path, kLongestSocketPath);
  return address;
}

// Returns 0, or errno.
int add_socket(const sockaddr* address, socklen_t size, Endpoint::Sockets& sockets,
               bool owner_only = false) {
  FileDescriptor listening(
      socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listening.valid()) return errno;
  // The file that bind makes gets the socket's mode.
  if (owner_only && fchmod(listening.get(), S_IRUSR | S_IWUSR) != 0) return errno;
  const int on = 1;
  const int off = 0;
  setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address->sa_family == AF_INET6)
    setsockopt(listening.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (bind(listening.get(), address, size) != 0 || listen(listening.get(), SOMAXCONN) != 0)
    return errno;
  sockaddr_in6 bound{};  // IPv4 has its port in the same place.
  size = sizeof bound;
  getsockname(listening.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  if (address->sa_family != AF_UNIX) sockets.port = ntohs(bound.sin6_port);
  sockets.listening.push_back(std::move(listening));
  return 0;
}

bool someone_listens(const fs::path& path) {
  sockaddr_un address = unix_address(path);
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ||
         errno != ECONNREFUSED;
}

std::string numeric_text(const addrinfo& record, int port) {
  char host[NI_MAXHOST] = "";
  getnameinfo(record.ai_addr, record.ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return record.ai_family == AF_INET6 ? fmt::format("[{}]:{}", host, port)
                                      : fmt::format("{}:{}", host, port);
}

}  // namespace

std::vector<std::string> numeric_addresses(const ListenAddress& address) {
  const HostRecords records(address.bare_host(), std::to_string(address.port));
  std::vector<std::string> addresses;
  for (const addrinfo* each = records.first.get(); each != nullptr; each = each->ai_next)
    addresses.push_back(numeric_text(*each, address.port));
  std::sort(addresses.begin(), addresses.end());
  return addresses;
}

Endpoint::Endpoint(const std::optional<ListenAddress>& address, const char* key)
    : address_(address.value_or(ListenAddress())), key_(key) {
  if (!address) {
    private_folder_ = make_private_folder();
    address_.socket = private_folder_ / "private.socket";
  } else if (address_.socket.empty()) {
    check_port();
  } else {
    claim_socket();
  }
}

Endpoint::~Endpoint() {
  std::error_code ignored;
  for (const fs::path& path : {address_.socket, lock_path_, private_folder_}) {
    if (!path.empty()) fs::remove(path, ignored);
  }
}

Endpoint::Sockets Endpoint::listen(bool owner_only) const {
  Sockets sockets{{}, address_.port};
  int error = 0;
  if (!is_tcp()) {
    const sockaddr_un address = unix_address(address_.socket);
    unlink(address.sun_path);  // A killed daemon's: claim_socket has found nobody there.
    error = add_socket(reinterpret_cast<const sockaddr*>(&address), sizeof address, sockets,
                       owner_only);
  } else if (is_wildcard()) {
    // Both families where the host has them, as its name may stand for either.
    const sockaddr_in6 any{AF_INET6, htons(address_.port), 0, in6addr_any, 0};
    add_socket(reinterpret_cast<const sockaddr*>(&any), sizeof any, sockets);
  }
  if (is_tcp() && sockets.listening.empty()) {
    const HostRecords records(address_.bare_host(), std::to_string(address_.port));
    for (const addrinfo* each = records.first.get(); each != nullptr; each = each->ai_next) {
      reinterpret_cast<sockaddr_in*>(each->ai_addr)->sin_port = htons(sockets.port);
      error = add_socket(each->ai_addr, each->ai_addrlen, sockets);
    }
  }
  if (sockets.listening.empty()) {
    throw ConfigError("{}: cannot listen on {} ({}): choose another address.", key_,
                      requested_address(), system_message(error));
  }
  return sockets;
}

bool Endpoint::is_wildcard() const {
  return numeric_.starts_with("0.0.0.0:") || numeric_.starts_with("[::]:");
}

std::string Endpoint::address(int bound_port) const {
  if (!address_.socket.empty()) return "unix:" + address_.socket.string();
  return fmt::format("{}:{}", address_.host, bound_port);
}

std::string Endpoint::reachable_address(int bound_port) const {
  if (!is_wildcard()) return address(bound_port);
  char name[NI_MAXHOST] = "";
  gethostname(name, sizeof name - 1);
  return fmt::format("{}:{}", name, bound_port);
}

void Endpoint::check_port() {
  const HostRecords records(address_.bare_host(), std::to_string(address_.port));
  if (records.status != 0) {
    throw ConfigError("{}: cannot resolve {} ({}): use an address of this host, e.g. 127.0.0.1.",
                      key_, address_.host, gai_strerror(records.status));
  }
  int error = 0;
  // A name may stand for an IPv6 address too, which this host need not have.
  for (const addrinfo* each = records.first.get(); each != nullptr && error != EADDRINUSE;
       each = each->ai_next) {
    local_ = local_ && TcpAddress::of(each->ai_addr).is_loopback();
    const FileDescriptor probe(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(probe.get(), each->ai_addr, each->ai_addrlen) != 0) {
      error = errno;
    } else if (numeric_.empty()) {
      numeric_ = numeric_text(*each, address_.port);
    }
  }
  if (error == EADDRINUSE) {
    throw ConfigError(
        "{}: {} is already in use: stop what listens there, or choose another port (0 picks a free "
        "one).",
        key_, requested_address());
  }
  if (numeric_.empty()) {
    throw ConfigError(
        "{}: cannot listen on {} ({}): use an address of this host and a port above 1023.", key_,
        requested_address(), system_message(error));
  }
}

void Endpoint::claim_socket() {
  const std::string path = address_.socket.string();
  // Clients read the address as a URI.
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
        "listen: {} is already in use: stop what listens there, or choose another path.",
        requested_address());
  }
}

}  // namespace starfeed
