#include "server/cli/signals.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <csignal>

#include "server/common/errors.h"

namespace starfeed {
namespace {

// A signal may reach any thread, a driver's too, so its handler passes it on.
int terminated = -1;
int interrupted = -1;

}  // namespace

Signals::Signals(bool watch_stdin) : loaded_(eventfd(0, EFD_CLOEXEC)), watch_stdin_(watch_stdin) {
  terminated = eventfd(0, EFD_CLOEXEC);
  interrupted = eventfd(0, EFD_CLOEXEC);
  if (terminated < 0 || interrupted < 0 || !loaded_.valid()) {
    throw RunError("cannot watch for signals ({}): raise the limit on open files.",
                   system_message(errno));
  }
  watch_signals();
}

void Signals::watch_signals() {
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    eventfd_write(signal == SIGTERM ? terminated : interrupted, 1);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

void Signals::report_loaded() { eventfd_write(loaded_.get(), 1); }

Signals::Kind Signals::wait(std::chrono::milliseconds timeout) {
  pollfd watched[] = {{loaded_.get(), POLLIN, 0},
                      {terminated, POLLIN, 0},
                      {interrupted, POLLIN, 0},
                      {watch_stdin_ ? STDIN_FILENO : -1, POLLIN, 0}};
  int ready = -1;
  while (ready < 0) ready = poll(watched, 4, static_cast<int>(timeout.count()));
  const auto took = [](const pollfd& event) {
    eventfd_t count = 0;
    return event.revents != 0 && eventfd_read(event.fd, &count) == 0;
  };
  if (took(watched[0])) return Kind::kLoaded;
  if (took(watched[1])) return Kind::kTerminate;
  return ready == 0 ? Kind::kNothing : Kind::kStop;
}

}  // namespace starfeed
