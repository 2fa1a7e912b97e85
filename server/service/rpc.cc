#include "server/service/rpc.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

#include <map>
#include <thread>

#include "server/common/machine.h"
#include "server/service/messages.h"
#include "server/service/session.h"
#include "starfeed/v1/starfeed.grpc.pb.h"

namespace starfeed {
namespace {

using Call = grpc::ServerReaderWriter<v1::StreamResponse, v1::StreamRequest>;

constexpr int kMostRequestBytes = 256 << 20;  // For given labels.

// The synchronous API, with a reading and a writing thread per stream. Both sleep while the client
// does, and both return when the call is cancelled.
class Service final : public v1::Starfeed::Service {
 public:
  Service(Engine& engine, std::function<void()> report_unhealthy)
      : engine_(engine), report_unhealthy_(std::move(report_unhealthy)) {}

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override {
    response->set_version(STARFEED_VERSION);
    response->set_device(engine_.describe_device());
    if (engine_.device().is_gpu()) response->set_gpu_host(boot_id());
    response->set_device_conflict(conflict(request->training_devices()).value_or(""));
    response->set_uptime_seconds(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count());
    if (const Dataset* data = engine_.data()) {
      const std::optional<std::string> failure = engine_.device_failure();
      response->set_state(failure ? v1::GetStatusResponse::STATE_FAILED
                                  : v1::GetStatusResponse::STATE_SERVING);
      response->set_activity(printable(failure.value_or("")));
      *response->mutable_data() = summary_of(*data, engine_.config());
    } else {
      response->set_state(v1::GetStatusResponse::STATE_LOADING);
      response->set_activity(engine_.activity());
    }
    const std::lock_guard lock(mutex_);
    uint64_t served = served_by_ended_;
    for (const auto& [id, session] : sessions_) {
      v1::StreamStatus& stream = *response->add_streams() = session->status();
      stream.set_id(id);
      served += stream.batches_served();
    }
    response->set_batches_served(served);
    return grpc::Status::OK;
  }

  grpc::Status Stream(grpc::ServerContext* context, Call* call) override {
    v1::StreamRequest first;
    if (!call->Read(&first)) return grpc::Status::OK;
    if (engine_.data() == nullptr) return {grpc::StatusCode::UNAVAILABLE, engine_.activity()};
    try {
      if (!first.has_open()) throw RunError("a stream must start with `open`.");
      if (const auto problem = engine_.device_failure()) throw DeviceError("{}", *problem);
      if (const auto problem = conflict(first.open().training_devices())) {
        throw DeviceError("{}", *problem);
      }
      // The allocator would keep an ended stream's scratch and chunks.
      const auto free_memory = [](Session* session) {
        delete session;
        malloc_trim(0);
      };
      serve({new Session(engine_, first.open()), free_memory}, *context, *call);
    } catch (const std::exception& exception) {
      const Error error = as_error(exception);
      spdlog::debug("refused a stream: {}", error.what());
      call->Write(failure_response(error));
    }
    return grpc::Status::OK;
  }

  grpc::Status GetImage(grpc::ServerContext* /*context*/, const v1::GetImageRequest* request,
                        grpc::ServerWriter<v1::GetImageResponse>* call) override {
    if (engine_.data() == nullptr) return {grpc::StatusCode::UNAVAILABLE, engine_.activity()};
    try {
      send_image(*engine_.data(), *request, [&](const auto& part) { return call->Write(part); });
    } catch (const std::exception& exception) {
      v1::GetImageResponse response;
      *response.mutable_failure() = failure_of(as_error(exception));
      call->Write(response);
    }
    return grpc::Status::OK;
  }

 private:
  std::optional<std::string> conflict(
      const google::protobuf::RepeatedPtrField<std::string>& ids) const {
    return engine_.device().conflict(std::vector(ids.begin(), ids.end()));
  }

  void serve(const std::shared_ptr<Session>& session, grpc::ServerContext& context, Call& call) {
    if (!call.Write(session->opened())) return;
    std::thread writer([&] { write_responses(*session, call); });
    const uint64_t id = enlist(session.get());
    for (v1::StreamRequest request; call.Read(&request);) session->handle(request);
    context.IsCancelled() ? session->cancel() : session->finish();
    writer.join();
    notice_device_failure();
    delist(id);
  }

  void write_responses(Session& session, Call& call) {
    for (auto responses = session.next_responses(); !responses.empty();
         responses = session.next_responses()) {
      for (const v1::StreamResponse& response : responses) {
        if (response.has_failure()) notice_device_failure();
        if (!call.Write(response)) return session.cancel();
      }
    }
  }

  void notice_device_failure() {
    const std::optional<std::string> failure = engine_.device_failure();
    if (!failure || failed_.exchange(true)) return;
    spdlog::error("{}", printable(*failure));
    report_unhealthy_();
  }

  uint64_t enlist(const Session* session) {
    const std::lock_guard lock(mutex_);
    sessions_[++last_id_] = session;
    spdlog::debug("stream {} opened: {}", last_id_, session->status().recipe());
    return last_id_;
  }

  void delist(uint64_t id) {
    const std::lock_guard lock(mutex_);
    const uint64_t served = sessions_.extract(id).mapped()->status().batches_served();
    served_by_ended_ += served;
    spdlog::debug("stream {} closed after {} batches", id, served);
  }

  Engine& engine_;
  const std::function<void()> report_unhealthy_;
  std::atomic<bool> failed_ = false;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::map<uint64_t, const Session*> sessions_;
  uint64_t last_id_ = 0;
  uint64_t served_by_ended_ = 0;
};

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

void prepare_grpc() {
  // Never undone: gRPC's last shutdown can wait 10 s for a poller of its own.
  grpc_init();
  demote_grpc_log();
}

}  // namespace

struct RpcServer::Parts {
  explicit Parts(Engine& engine) : service(engine, [this] { set_healthy(false); }) {}

  void set_healthy(bool healthy) const {
    server->GetHealthCheckService()->SetServingStatus(healthy);
    server->GetHealthCheckService()->SetServingStatus(v1::Starfeed::service_full_name(), healthy);
  }

  Service service;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(Engine& engine, const Endpoint& endpoint)
    : parts_(std::make_unique<Parts>(engine)) {
  prepare_grpc();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons would share a port.
  builder.SetMaxReceiveMessageSize(kMostRequestBytes);
  int port = 0;
  builder.AddListeningPort(endpoint.requested_address(), grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&parts_->service);
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    throw ConfigError("listen: cannot listen on {}: choose another address.",
                      endpoint.requested_address());
  }
  parts_->set_healthy(false);
  address_ = endpoint.address(port);
}

RpcServer::~RpcServer() {
  // Streams have no end to wait for, and their clients can ask again elsewhere.
  parts_->server->Shutdown(std::chrono::system_clock::now());
}

void RpcServer::report_healthy() { parts_->set_healthy(true); }

v1::GetStatusResponse ask_status(const std::string& address, std::chrono::milliseconds timeout) {
  prepare_grpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // It would apply even to localhost.
  const auto stub = v1::Starfeed::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  v1::GetStatusResponse response;
  const grpc::Status status = stub->GetStatus(&context, {}, &response);
  if (!status.ok()) {
    throw RunError(
        "no Starfeed daemon answers at {} ({}): check the address, or start one with "
        "`starfeed serve CONFIG`.",
        address, status.error_message());
  }
  return response;
}

}  // namespace starfeed
