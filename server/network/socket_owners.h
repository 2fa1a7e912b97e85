// Whose sockets are at an address of this host, as the kernel tells it. The
// C++ client includes this header too, and the Python client's socket_owners.py does the same.
#pragma once

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "server/common/file_descriptor.h"

namespace starfeed {

struct TcpAddress {
  // IPv6 in the network's byte order, with IPv4 mapped into it.
  using Host = std::array<uint32_t, 4>;

  static Host mapped(uint32_t ipv4) { return {0, 0, htonl(0xffff), ipv4}; }

  static TcpAddress of(const sockaddr* address) {
    if (address->sa_family == AF_INET) {
      const auto* ipv4 = reinterpret_cast<const sockaddr_in*>(address);
      return {mapped(ipv4->sin_addr.s_addr), ntohs(ipv4->sin_port)};
    }
    const auto* ipv6 = reinterpret_cast<const sockaddr_in6*>(address);
    TcpAddress result{{}, ntohs(ipv6->sin6_port)};
    std::ranges::copy(ipv6->sin6_addr.s6_addr32, result.host.begin());
    return result;
  }

  // From the form of /proc/net/tcp, such as 0100007F:C383.
  static TcpAddress parse(const std::string& text) {
    const auto number = [&](size_t start) {
      return static_cast<uint32_t>(std::stoul(text.substr(start, 8), nullptr, 16));
    };
    if (text[8] == ':') return {mapped(number(0)), number(9)};
    return {{number(0), number(8), number(16), number(24)}, number(33)};
  }

  bool operator==(const TcpAddress&) const = default;
  bool is_ipv4() const { return host == mapped(host[3]); }
  bool is_wildcard() const { return host == Host{} || host == mapped(0); }
  bool is_loopback() const {
    return is_ipv4() ? ntohl(host[3]) >> 24 == 127 : host == Host{0, 0, 0, htonl(1)};
  }

  Host host;
  uint32_t port;
};

struct TcpSocket {
  TcpAddress local;
  TcpAddress remote;
  bool belongs_to_user;
};

// Those on this port that a process holds. It takes about 20 ms.
inline std::vector<TcpSocket> tcp_sockets(uint32_t local_port) {
  std::vector<TcpSocket> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream in(table);
    for (std::string line; std::getline(in, line);) {
      std::string local, remote, unused;
      uid_t owner = 0;
      uint64_t inode = 0;  // Stays 0 for the heading, and for a socket that no process holds.
      std::istringstream(line) >> unused >> local >> remote >> unused >> unused >> unused >>
          unused >> owner >> unused >> inode;
      if (inode == 0 || TcpAddress::parse(local).port != local_port) continue;
      sockets.push_back({TcpAddress::parse(local), TcpAddress::parse(remote), owner == geteuid()});
    }
  }
  return sockets;
}

inline bool another_user_holds(const TcpAddress& address) {
  const std::vector<TcpSocket> sockets = tcp_sockets(address.port);
  // A wildcard gets only the connections that no socket on the address itself takes.
  const bool is_bound = std::ranges::count(sockets, address, &TcpSocket::local) > 0;
  return std::ranges::any_of(sockets, [&](const TcpSocket& socket) {
    const bool is_in_reach =
        socket.local.is_wildcard() && (address.is_ipv4() || !socket.local.is_ipv4());
    return !socket.belongs_to_user && (is_bound ? socket.local == address : is_in_reach);
  });
}

// What a host's name stands for.
struct HostRecords {
  HostRecords(const std::string& host, const std::string& port) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    status = getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
    first.reset(found);
  }

  int status;
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> first{nullptr, freeaddrinfo};
};

enum class ServerOwner {
  kUnknown,   // The address is beyond loopback.
  kThisUser,  // Or nothing listens there.
  kAnotherUser
};

// `address` is HOST:PORT or unix:PATH.
inline ServerOwner owner_of_server(const std::string& address) {
  if (address.starts_with("unix:")) {
    struct stat file {};
    return stat(address.c_str() + 5, &file) == 0 && file.st_uid != geteuid()
               ? ServerOwner::kAnotherUser
               : ServerOwner::kThisUser;
  }
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const HostRecords records(host, address.substr(colon + 1));
  if (records.status != 0) return ServerOwner::kUnknown;
  ServerOwner owner = ServerOwner::kThisUser;
  for (const addrinfo* each = records.first.get(); each != nullptr; each = each->ai_next) {
    TcpAddress server = TcpAddress::of(each->ai_addr);
    // A connection to 0.0.0.0 goes to 127.0.0.1, and one to :: goes to ::1.
    if (server.is_wildcard()) server.host[3] = htonl(server.is_ipv4() ? INADDR_LOOPBACK : 1);
    if (!server.is_loopback()) {
      owner = ServerOwner::kUnknown;
    } else if (another_user_holds(server)) {
      return ServerOwner::kAnotherUser;
    }
  }
  return owner;
}

// Whether this user holds the socket with these two ends. Nothing if the kernel does not say.
// It takes 0.1 ms, so other users' connections cannot keep the listener busy.
inline std::optional<bool> ask_sock_diag(const TcpAddress& local, const TcpAddress& remote) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
            {AF_INET6, IPPROTO_TCP, 0, 0, ~0U, {}}};
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(local.port);
  id.idiag_dport = htons(remote.port);
  std::ranges::copy(local.host, id.idiag_src);  // The kernel takes mapped addresses for IPv4.
  std::ranges::copy(remote.host, id.idiag_dst);
  std::ranges::fill(id.idiag_cookie, INET_DIAG_NOCOOKIE);
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    return std::nullopt;
  // Without such a connection it gives a listener, if there is one. A closed socket has no inode.
  return answer.body.id.idiag_dport == id.idiag_dport && answer.body.idiag_inode != 0 &&
         answer.body.idiag_uid == geteuid();
}

// Whether an accepted TCP connection comes from this user, over loopback.
inline bool is_from_this_user(int connection) {
  const auto end = [&](auto get_name) {
    sockaddr_in6 address{};
    socklen_t size = sizeof address;
    get_name(connection, reinterpret_cast<sockaddr*>(&address), &size);
    return TcpAddress::of(reinterpret_cast<sockaddr*>(&address));
  };
  const TcpAddress client = end(getpeername);
  const TcpAddress daemon = end(getsockname);
  if (!client.is_loopback()) return false;
  if (const std::optional<bool> answer = ask_sock_diag(client, daemon)) return *answer;
  // Emulators and some sandboxes have only the table.
  return std::ranges::any_of(tcp_sockets(client.port), [&](const TcpSocket& socket) {
    return socket.local == client && socket.remote == daemon && socket.belongs_to_user;
  });
}

}  // namespace starfeed
