#include "server/network/grpc_setup.h"

#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>

#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

#include "server/common/text.h"

namespace starfeed {
namespace {

#if GRPC_CPP_VERSION_MINOR >= 65
void demote_grpc_log() {
  struct Sink final : absl::LogSink {
    Sink() {
      absl::InitializeLog();
      absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
      absl::AddLogSink(this);
    }
    void Send(const absl::LogEntry& entry) override {
      spdlog::debug("gRPC: {}", printable(entry.text_message()));
    }
  };
  // Never freed: gRPC's threads outlive main().
  [[maybe_unused]] static const Sink* const kSink = new Sink;
}
#else
void demote_grpc_log() {
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", printable(entry->message)); });
}
#endif

}  // namespace

void prepare_grpc() {
  // Never undone: gRPC's last shutdown can wait 10 s for a poller of its own.
  grpc_init();
  demote_grpc_log();
}

}  // namespace starfeed
