#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "server/cli/commands.h"
#include "server/common/errors.h"
#include "server/service/rpc.h"

namespace starfeed {
namespace {

int stop_event = -1;

// What the main thread sleeps on. A signal may reach any thread, a driver's too, so a handler
// passes it on.
class Events {
 public:
  enum class Kind { kLoaded, kStop };

  explicit Events(bool watch_stdin) : loaded_(eventfd(0, EFD_CLOEXEC)), watch_stdin_(watch_stdin) {
    stop_event = eventfd(0, EFD_CLOEXEC);
    if (stop_event < 0 || !loaded_.valid()) {
      throw RunError("cannot watch for signals ({}).", system_message(errno));
    }
    watch_signals();
  }

  // A driver's compiler may install handlers of its own, so this is repeated after loading.
  static void watch_signals() {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { eventfd_write(stop_event, 1); };
    action.sa_flags = SA_RESTART;
    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGINT, &action, nullptr);
  }

  void report_loaded() { eventfd_write(loaded_.get(), 1); }

  Kind wait() {
    pollfd watched[] = {{loaded_.get(), POLLIN, 0},
                        {stop_event, POLLIN, 0},
                        {watch_stdin_ ? STDIN_FILENO : -1, POLLIN, 0}};
    while (poll(watched, 3, -1) < 0) {
    }
    eventfd_t count = 0;
    const bool loaded = watched[0].revents != 0 && eventfd_read(loaded_.get(), &count) == 0;
    return loaded ? Kind::kLoaded : Kind::kStop;
  }

 private:
  FileDescriptor loaded_;
  bool watch_stdin_;
};

std::optional<ListenAddress> choose_address(const ServeOptions& options, const Config& config) {
  const bool assigned = std::any_of(options.assignments.begin(), options.assignments.end(),
                                    [](const std::string& a) { return a.starts_with("listen="); });
  if (options.is_private && !assigned) return std::nullopt;
  return config.listen;
}

Config load(const ServeOptions& options) {
  Config config = load_config(options.config, options.assignments);
  if (options.pinned) {
    const auto pinned = read_training_devices(parse_yaml(*options.pinned, "", "", "--pinned"));
    std::optional<std::vector<DeviceId>>& training = config.device.training;
    if (!training) training.emplace();
    if (pinned) training->insert(training->end(), pinned->begin(), pinned->end());
  }
  return config;
}

void listen_until_stopped(const ServeOptions& options, Engine& engine, Events& events) {
  const Endpoint endpoint(choose_address(options, engine.config()));
  RpcServer server(engine, endpoint);
  spdlog::info("version {}: {}", STARFEED_VERSION, engine.describe_device());
  if (!endpoint.is_local()) {
    spdlog::warn("anyone who can reach {} can read the data", printable(server.address()));
  }

  const auto failure = std::make_shared<std::optional<Error>>();
  engine.pool().submit([&engine, &events, failure] {
    try {
      engine.load();
    } catch (const std::exception& exception) {
      *failure = as_error(exception);
    }
    events.report_loaded();
  });
  if (events.wait() == Events::Kind::kLoaded) {
    if (*failure) throw Error(**failure);
    Events::watch_signals();
    server.report_healthy();
    fmt::print("listening on {}\n", server.address());
    std::fflush(stdout);
    events.wait();
  }
  if (!options.is_private) spdlog::info("stopping");
}

}  // namespace

void serve(const ServeOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  Config config = load(options);
  // While signals still end the process: a wedged driver can take minutes to answer.
  if (config.device.spec.kind != DeviceSpec::Kind::kCpu) spdlog::info("looking for devices");
  DataDevice device(config.device);
  Events events(options.is_private);
  Engine engine(std::move(config), std::move(device));
  listen_until_stopped(options, engine, events);
  // One large file could hold up the stop for minutes, and the cache survives any end.
  if (engine.data() == nullptr) std::_Exit(EXIT_SUCCESS);
  // A failed driver's exit handlers may hang.
  if (engine.device_failure()) std::_Exit(EXIT_FAILURE);
}

}  // namespace starfeed
