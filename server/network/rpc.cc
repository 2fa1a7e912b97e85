#include "server/network/rpc.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>
#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

#include "server/network/grpc_service.h"
#include "starfeed/v1/starfeed.grpc.pb.h"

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

// Reflection takes no token, and each of its calls holds a thread.
struct WithoutReflection final : grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    std::erase_if(*plugins, [](const auto& plugin) {
      return plugin->name().find("reflection") != std::string::npos;
    });
  }
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const Access& access) {
  const std::optional<TlsMaterial>& tls = access.tls();
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                      : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->ca;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

void apply_limits(const ServiceConfig& config, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(config.limits.message_size));
  // gRPC would inflate a message whole before it checks the size.
  for (const auto algorithm : {GRPC_COMPRESS_GZIP, GRPC_COMPRESS_DEFLATE})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(256));  // For reflection.
  // Frees the streams of a host that has vanished. A paused trainer still answers pings.
  const auto timeout = static_cast<int>(config.client_timeout_seconds * 1000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, std::min(timeout, 60'000));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeout);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", timeout);  // Of newer versions.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A connection that carries no call is ended, and its client makes another when it needs one.
  constexpr int kHandshake = std::chrono::milliseconds(Listener::kTimeout).count();
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshake);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000);
  // And clients may ping as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

}  // namespace

void prepare_grpc() {
  // Never undone: gRPC's last shutdown can wait 10 s for a poller of its own.
  grpc_init();
  demote_grpc_log();
}

// Reflection lists only a service that has a method of its own. The others are generic.
using Generated = v1::Starfeed;
struct ListedService final
    : Generated::WithRawCallbackMethod_Stream<Generated::WithGenericMethod_GetStatus<
          Generated::WithGenericMethod_GetImage<Generated::Service>>> {
  using WithRawCallbackMethod_Stream::Stream;
  grpc::ServerGenericBidiReactor* Stream(grpc::CallbackServerContext* context) override {
    return methods->start(*context, "/starfeed.v1.Starfeed/Stream");
  }

  GrpcService* methods = nullptr;
};

struct RpcServer::Parts {
  Parts(Engine& engine, const Access& access, std::vector<FileDescriptor> sockets)
      : listener(std::move(sockets),
                 {.checks_clients = access.has_token(),
                  .owner_only = access.is_owner_only(),
                  .client_timeout = std::chrono::milliseconds(static_cast<int64_t>(
                      engine.config().service.client_timeout_seconds * 1000))}),
        service(engine, access, listener, [this] {
          set_healthy(false);
          set_alive(false);
        }) {}

  void set_healthy(bool healthy) const {
    for (const char* name : {"", GrpcService::kService})
      server->GetHealthCheckService()->SetServingStatus(name, healthy);
  }

  void set_alive(bool alive) const {
    server->GetHealthCheckService()->SetServingStatus("liveness", alive);
  }

  Listener listener;
  GrpcService service;
  ListedService listed;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(Engine& engine, const Endpoint& endpoint, const Access& access) {
  Endpoint::Sockets sockets = endpoint.listen(access.is_owner_only());
  port_ = sockets.port;
  parts_ = std::make_unique<Parts>(engine, access, std::move(sockets.listening));
  prepare_grpc();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  if (access.has_token()) builder.SetOption(std::make_unique<WithoutReflection>());
  apply_limits(engine.config().service, builder);
  parts_->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      credentials_for(access));
  parts_->listed.methods = &parts_->service;
  builder.RegisterService(&parts_->listed).RegisterCallbackGenericService(&parts_->service);
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    throw ConfigError("listen: cannot listen on {}: choose another address.",
                      endpoint.requested_address());
  }
  parts_->set_healthy(false);
  parts_->set_alive(true);
  parts_->listener.start([acceptor = parts_->acceptor.get()](int listening, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listening;
    parameters.fd = connection;
    acceptor->HandleNewConnection(&parameters);
  });
}

RpcServer::~RpcServer() {
  // First, or gRPC would end the connections with an error, which its clients print.
  parts_->listener.stop();
  // Streams have no end to wait for, and their clients can ask again elsewhere.
  parts_->server->Shutdown(std::chrono::system_clock::now());
}

void RpcServer::report_healthy() { parts_->set_healthy(true); }

void RpcServer::drain() {
  parts_->set_healthy(false);
  parts_->service.drain();
}

}  // namespace starfeed
