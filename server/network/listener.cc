#include "server/network/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "server/common/errors.h"
#include "server/network/socket_owners.h"

namespace starfeed {
namespace {

using namespace std::chrono_literals;

// A connection has this long for its first call before it must make way.
constexpr auto kGrace = 250ms;
constexpr auto kRetry = 100ms;

size_t quarter_of_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::max<rlim_t>(limit.rlim_cur / 4, 1);
}

ino_t inode_of(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// "HOST PORT", without a zone, and with IPv4 in its own form.
std::string peer_key(std::string_view host, std::string_view port) {
  if (host.starts_with("::ffff:") && host.find('.') != std::string::npos) host.remove_prefix(7);
  return fmt::format("{} {}", host.substr(0, host.find_first_of("%]")), port);
}

std::string peer_key(const sockaddr_storage& address, socklen_t size) {
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), size, host, sizeof host, port,
              sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return peer_key(host, port);
}

}  // namespace

Listener::Listener(std::vector<FileDescriptor> sockets, const Options& options)
    : sockets_(std::move(sockets)), options_(options), stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!stop_.valid())
    throw RunError("cannot listen ({}): raise the limit on open files.", system_message(errno));
}

void Listener::start(Handler handler) {
  thread_ = std::thread([this, handler = std::move(handler)] { serve(handler); });
}

void Listener::stop() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
  sockets_.clear();
  for (const auto& [fd, inode] : accepted_) {
    if (inode_of(fd) == inode) shutdown(fd, SHUT_RDWR);
  }
  accepted_.clear();
}

void Listener::admit(std::string_view peer) {
  const MutexLock lock(mutex_);
  if (pending_.empty() || !peer.starts_with("ipv")) return;
  // As in "ipv4:10.0.0.1:80" or "ipv6:%5B::1%5D:80".
  const size_t colon = peer.rfind(':');
  std::string_view host = peer.substr(5, colon - 5);
  host.remove_prefix(host.starts_with("%5B") ? 3 : host.starts_with('[') ? 1 : 0);
  const std::string key = peer_key(host, peer.substr(colon + 1));
  pending_.remove_if([&](const Pending& each) { return each.peer == key; });
}

void Listener::serve(const Handler& handler) {
  std::vector<pollfd> watched{{stop_.get(), POLLIN, 0}};
  for (const FileDescriptor& socket : sockets_) watched.push_back({socket.get(), POLLIN, 0});
  const auto wait = [&](size_t count, std::optional<Clock::duration> time) {
    const auto milliseconds = time ? std::chrono::ceil<std::chrono::milliseconds>(*time) : -1ms;
    for (pollfd& each : watched) each.revents = 0;
    poll(watched.data(), count, static_cast<int>(milliseconds.count()));
  };
  while (watched[0].revents == 0) {
    MutexLock lock(mutex_);
    std::optional<Clock::duration> until_expiry;
    while (options_.checks_clients && !pending_.empty() && !until_expiry) {
      const Clock::duration left = pending_.front().since + kTimeout - Clock::now();
      if (left > 0s) {
        until_expiry = left;
      } else {
        end_oldest();
      }
    }
    lock.unlock();
    wait(watched.size(), until_expiry);
    for (size_t i = 1; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      Clock::duration pause = make_room();
      if (pause <= 0s && !accept_from(watched[i].fd, handler)) pause = kRetry;
      if (pause > 0s) wait(1, pause);
    }
  }
}

Listener::Clock::duration Listener::make_room() {
  const MutexLock lock(mutex_);
  const size_t most = std::min(options_.most_pending, quarter_of_descriptors());
  if (pending_.size() >= most)
    pending_.remove_if([](const Pending& each) { return inode_of(each.fd) != each.inode; });
  while (pending_.size() >= most) {
    if (const auto left = pending_.front().since + kGrace - Clock::now(); left > 0s) return left;
    end_oldest();
  }
  return 0s;
}

bool Listener::accept_from(int listening, const Handler& handler) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  const int fd =
      accept4(listening, reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) {
    const int error = errno;
    if (error == EAGAIN || error == EINTR || error == ECONNABORTED) return true;
    if (Clock::now() >= next_warning_) {
      next_warning_ = Clock::now() + 1min;
      spdlog::warn(
          "cannot accept a connection ({}), and will try again: close some clients, or raise the "
          "limit on open files (ulimit -n)",
          system_message(error));
    }
    const MutexLock lock(mutex_);
    if (!pending_.empty() && Clock::now() > pending_.front().since + kGrace) end_oldest();
    return false;
  }
  if (peer.ss_family != AF_UNIX) {
    if (options_.owner_only && !is_from_this_user(fd)) {
      refuse(fd);
      return true;
    }
    const int on = 1;
    const auto timeout = static_cast<unsigned>(options_.client_timeout.count());
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    // A ping cannot pass data that a vanished host never acknowledges.
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, sizeof timeout);
    const MutexLock lock(mutex_);
    pending_.push_back({peer_key(peer, size), fd, inode_of(fd), Clock::now()});
  }
  accepted_[fd] = inode_of(fd);
  handler(listening, fd);
  return true;
}

void Listener::refuse(int connection) {
  // A client that has hung up already has no owner, and its connection is no longer established.
  tcp_info state{};
  socklen_t size = sizeof state;
  getsockopt(connection, IPPROTO_TCP, TCP_INFO, &state, &size);
  close(connection);
  if (state.tcpi_state != TCP_ESTABLISHED || Clock::now() < next_refusal_warning_) return;
  next_refusal_warning_ = Clock::now() + 1min;
  spdlog::warn(
      "refused a connection that is not from this user: to let others in, give the daemon and them "
      "a token");
}

void Listener::end_oldest() {
  // Only this thread makes connections, so the number cannot pass to another in between.
  if (const Pending& oldest = pending_.front(); inode_of(oldest.fd) == oldest.inode) {
    spdlog::debug("ending a connection that has not been let in: {}", oldest.peer);
    shutdown(oldest.fd, SHUT_RDWR);
  }
  pending_.pop_front();
}

}  // namespace starfeed
