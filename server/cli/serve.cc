#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "server/cli/commands.h"
#include "server/cli/signals.h"
#include "server/common/errors.h"
#include "server/network/announcement.h"
#include "server/network/metrics_server.h"
#include "server/network/rpc.h"

namespace starfeed {
namespace {

Config load(const ServeOptions& options) {
  ConfigNode settings = load_settings(options.config, options.file_keys);
  if (options.is_child) remove_serving_keys(settings);  // The file's are for `starfeed serve`.
  apply_assignments(options.assignments, settings);
  // A client on Windows reaches its daemon only at the address that it has chosen.
  if (const char* address = std::getenv("STARFEED_WSL_LISTEN")) {
    if (const auto key = remove_serving_keys(settings))
      throw ConfigError("{} is not for a private daemon in WSL: use `wsl starfeed serve`.", *key);
    apply_assignments(std::array{fmt::format("listen={}", address)}, settings);
  }
  Config config = read_config(std::move(settings));
  if (options.pinned) {
    const auto pinned = read_training_devices(parse_yaml(*options.pinned, "", "", "--pinned"));
    std::optional<std::vector<DeviceId>>& training = config.device.training;
    if (!training) training.emplace();
    if (pinned) training->insert(training->end(), pinned->begin(), pinned->end());
  }
  return config;
}

Access access_for(const ServeOptions& options, const Config& config) {
  using enum Access::Handover;
  if (!options.is_private) {
    return {config.service, options.is_child   ? kParentProcess
                            : options.announce ? kAnnouncementToo
                                               : kTlsFolder};
  }
  for (const char* key : {"tls", "token_file"}) {
    if (config.settings.find(key) == nullptr) continue;
    throw ConfigError(
        "{} is not for a private daemon, which serves its own user alone: remove it, or use "
        "`starfeed serve`.",
        key);
  }
  return Access(config.service.insecure);
}

void check_exposure(const Endpoint& endpoint, const Access& access) {
  const std::string address = printable(endpoint.requested_address());
  if (!endpoint.is_local() && access.is_owner_only()) {
    throw ConfigError(
        "listen: {} is beyond loopback, so anyone who reaches it could read the data: set "
        "token_file or STARFEED_TOKEN, or tls with a ca for the clients' certificates; or "
        "insecure: true.",
        address);
  }
  if (!access.is_insecure()) return;
  if (!access.checks_clients()) {
    spdlog::warn("insecure: anyone who can reach {} can read the data", address);
  } else if (!access.tls()) {
    spdlog::warn("insecure: the token and the batches are sent unencrypted");
  }
}

std::string advertised(const ServeOptions& options, const Endpoint& endpoint, int port) {
  if (!options.advertise) {
    if (endpoint.is_local())
      spdlog::info("only this host reaches the announced address; listen: 0.0.0.0:0 is for all");
    return endpoint.reachable_address(port);
  }
  const std::string& host = *options.advertise;
  if (!endpoint.is_tcp() || host.empty() || printable(host) != host ||
      host.find_first_of(" ,/#") != std::string::npos ||
      (host.find(':') != std::string::npos && !host.ends_with(']'))) {
    throw ConfigError("--advertise is {}: give a name or an IP address for listen's port.", host);
  }
  return fmt::format("{}:{}", host, port);
}

// Returns false if the daemon was stopped first.
bool load_data(Engine& engine, Signals& events) {
  const auto failure = std::make_shared<std::optional<Error>>();
  engine.pool().submit([&engine, &events, failure] {
    try {
      engine.load();
    } catch (const std::exception& exception) {
      *failure = as_error(exception);
    }
    events.report_loaded();
  });
  if (events.wait() != Signals::Kind::kLoaded) return false;
  if (*failure) throw Error(**failure);
  Signals::watch_signals();
  return true;
}

// Each message is allocated anew, and would cost a tenth more in page faults.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

void await_streams(Engine& engine, Signals& events) {
  spdlog::info("draining {}", count_of(engine.counters().streams, "stream"));
  const auto end = engine.uptime().count() + engine.config().service.drain_seconds;
  while (engine.counters().streams > 0 && engine.uptime().count() < end &&
         events.wait(std::chrono::milliseconds(10)) == Signals::Kind::kNothing) {
  }
}

void listen_until_stopped(const ServeOptions& options, Engine& engine, Signals& events) {
  const ServiceConfig& config = engine.config().service;
  const Access access = access_for(options, engine.config());
  const bool has_address =
      !options.is_private || engine.config().settings.find("listen") != nullptr;
  const Endpoint endpoint(has_address ? std::optional(config.listen) : std::nullopt);
  check_exposure(endpoint, access);
  RpcServer server(engine, endpoint, access);
  spdlog::info("version {}: {}", STARFEED_VERSION, engine.describe_device());
  std::optional<MetricsServer> metrics;
  if (config.metrics)
    spdlog::info("metrics at {}",
                 printable(metrics.emplace(*config.metrics, engine, access).url()));
  // Before loading, so that clients see it load, and wait.
  std::optional<Announcement> announcement;
  if (options.announce)
    announcement.emplace(*options.announce, advertised(options, endpoint, server.port()),
                         access.own_certificate());
  if (options.is_child) {
    fmt::print("{}", access.own_certificate());
    std::fflush(stdout);
  }

  if (load_data(engine, events)) {
    keep_freed_memory();
    server.report_healthy();
    fmt::print("listening on {}\n", endpoint.address(server.port()));
    // Its work is to serve, whether or not anyone reads that line.
    if (std::fflush(stdout) != 0 && !options.is_child)
      spdlog::warn("cannot write to stdout: listening on {}", endpoint.address(server.port()));
    std::clearerr(stdout);
    if (events.wait() == Signals::Kind::kTerminate) {
      server.drain();
      announcement.reset();
      await_streams(engine, events);
    }
  }
  if (!options.is_child) spdlog::info("stopping");
}

// Each stream takes a descriptor for its connection, and briefly one for each slot.
void allow_all_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 16));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void serve(const ServeOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  allow_all_descriptors();
  Config config = load(options);
  // While signals still end the process: a wedged driver can take minutes to answer.
  if (config.device.spec.kind != DeviceSpec::Kind::kCpu) spdlog::info("looking for devices");
  DataDevice device(config.device);
  Signals events(options.is_child);
  Engine engine(std::move(config), std::move(device));
  listen_until_stopped(options, engine, events);
  // One large file could hold up the stop for minutes, and the cache survives any end.
  if (engine.data() == nullptr) std::_Exit(EXIT_SUCCESS);
  // A failed driver's exit handlers may hang.
  if (engine.device_failure()) std::_Exit(EXIT_FAILURE);
  // A stream that is left may have a launch on a device, which cannot be stopped.
  if (engine.granted_bytes() > 0) std::_Exit(EXIT_SUCCESS);
}

}  // namespace starfeed
