#include "server/network/own_connection.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include <optional>

#include "server/common/file_descriptor.h"
#include "server/network/socket_owners.h"

namespace starfeed {
namespace {

// Whether this user holds the socket with these two ends. Nothing if the kernel does not say.
// It takes 0.1 ms, so other users' connections cannot keep the listener busy.
std::optional<bool> ask_sock_diag(const TcpAddress& local, const TcpAddress& remote) {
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

}  // namespace

bool is_own_connection(int connection) {
  const auto end = [&](auto get_name) {
    sockaddr_in6 address{};
    socklen_t size = sizeof address;
    get_name(connection, reinterpret_cast<sockaddr*>(&address), &size);
    return TcpAddress::of(reinterpret_cast<sockaddr*>(&address));
  };
  const TcpAddress client = end(getpeername);
  const TcpAddress daemon = end(getsockname);
  if (!client.is_loopback()) return false;
  if (const std::optional<bool> is_own = ask_sock_diag(client, daemon)) return *is_own;
  // Emulators and some sandboxes have only the table.
  return std::ranges::any_of(tcp_sockets(client.port), [&](const TcpSocket& socket) {
    return socket.local == client && socket.remote == daemon && socket.is_own;
  });
}

}  // namespace starfeed
