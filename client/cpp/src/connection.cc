#include "connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <future>
#include <thread>

#include "server/network/socket_owners.h"
#include "server/network/tls_folder.h"
#include "server/network/versions.h"

namespace starfeed::client {

using std::chrono::milliseconds;
using std::chrono::system_clock;
using Status = v1::GetStatusResponse;

class Connection {
 public:
  std::string address;
  milliseconds timeout;
  std::string token;
  std::shared_ptr<grpc::Channel> channel;
  bool checks_owner = false;  // Where nothing else shows who answers.

  void add_metadata(grpc::ClientContext& context) const {
    context.AddMetadata(kProtocolKey, std::to_string(v1::PROTOCOL_CURRENT));
    context.AddMetadata(kVersionKey, STARFEED_VERSION);
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  }

  Error unavailable(const std::string& what) const {
    return {Error::Kind::kUnavailable, "the daemon at " + address + " " + what};
  }

  Error silent() const {
    return unavailable("did not answer in " + std::to_string(timeout.count()) +
                       " ms: check the address, that it is running, and the TLS settings.");
  }

  Error of_another_user() const {
    const char* remedy =
        "start your own daemon at another address, or get that user's token and certificate.";
    return {Error::Kind::kConfig, address + " belongs to another user: " + remedy};
  }

  // Throws if the daemon has another protocol.
  Status checked(Status daemon) const {
    if (daemon.protocol() == v1::PROTOCOL_CURRENT) return daemon;
    throw Error(Error::Kind::kConfig,
                version_mismatch("the daemon at " + address, {daemon.version(), daemon.protocol()},
                                 {STARFEED_VERSION, v1::PROTOCOL_CURRENT}));
  }

  // With `failure`, which gets the reason, it does not wait for a daemon to listen.
  std::optional<Status> status(system_clock::time_point deadline,
                               grpc::Status* failure = nullptr) const {
    grpc::ClientContext context;
    add_metadata(context);
    context.set_deadline(deadline);
    context.set_wait_for_ready(failure == nullptr);
    const v1::GetStatusRequest request;
    Status response;
    const auto answered = std::make_shared<std::promise<grpc::Status>>();
    grpc::TemplatedGenericStub<v1::GetStatusRequest, Status>(channel).UnaryCall(
        &context, "/starfeed.v1.Starfeed/GetStatus", {}, &request, &response,
        [answered](const grpc::Status& result) { answered->set_value(result); });
    const grpc::Status result = answered->get_future().get();
    if (failure != nullptr) *failure = result;
    return result.ok() ? std::optional(response) : std::nullopt;
  }
};

namespace {

Error::Kind kind_of(const v1::Failure& failure) {
  if (failure.kind() == v1::Failure::KIND_CONFIG) return Error::Kind::kConfig;
  if (failure.kind() == v1::Failure::KIND_DATA) return Error::Kind::kData;
  if (failure.kind() == v1::Failure::KIND_DEVICE) return Error::Kind::kDevice;
  if (failure.kind() == v1::Failure::KIND_UNAVAILABLE) return Error::Kind::kUnavailable;
  return Error::Kind::kOther;
}

// Asynchronous, one operation at a time, because a blocking read cannot time out.
class GrpcCall : public Call {
 public:
  explicit GrpcCall(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {
    connection_->add_metadata(context_);
    stream_ =
        grpc::TemplatedGenericStub<v1::StreamRequest, v1::StreamResponse>(connection_->channel)
            .PrepareCall(&context_, "/starfeed.v1.Starfeed/Stream", &queue_);
    stream_->StartCall(this);
    writable_ = completed();
  }

  ~GrpcCall() override { context_.TryCancel(); }

  // A failed write says nothing, so it is left to `receive` to find the reason.
  void send(const v1::StreamRequest& request) override {
    if (!writable_) return;
    stream_->Write(request, this);
    writable_ = completed();
  }

  v1::StreamResponse receive() override {
    v1::StreamResponse response;
    stream_->Read(&response, this);
    if (!completed()) {
      grpc::Status result;
      stream_->Finish(&result, this);
      completed();
      throw connection_->unavailable("ended the stream (" + result.error_message() +
                                     "): see that it is running.");
    }
    if (!response.has_failure()) return response;
    throw Error(kind_of(response.failure()), response.failure().message());
  }

 private:
  // Waits for the operation for as long as the daemon shows signs of life.
  bool completed() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, system_clock::now() + std::chrono::seconds(1)) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (connection_->status(system_clock::now() + connection_->timeout)) continue;
      context_.TryCancel();
      queue_.Next(&tag, &ok);  // The operation still points into the caller's frame.
      throw connection_->silent();
    }
    return ok;
  }

  std::shared_ptr<const Connection> connection_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream_;
  bool writable_ = false;
};

bool asks_for_tls(const Access& access) {
  return access.tls || !access.ca.empty() || !access.certificate.empty();
}

// The ways to try, in turn. The token goes only to a daemon that has proved who it is.
std::vector<Access> routes_for(const Access& access, ServerOwner owner) {
  if (asks_for_tls(access) || access.insecure) return {access};
  std::vector<Access> routes;
  if (owner == ServerOwner::kThisUser || (owner == ServerOwner::kUnknown && access.token.empty()))
    routes.emplace_back();
  if (const std::string trusted = stored_certificate(); !trusted.empty())
    routes.push_back({.token = access.token, .ca = trusted, .server_name = kDaemonName});
  return routes;
}

std::shared_ptr<grpc::Channel> open_channel(const std::string& address, const Access& route) {
  const auto credentials = asks_for_tls(route)
                               ? grpc::SslCredentials({route.ca, route.key, route.certificate})
                               : grpc::InsecureChannelCredentials();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // Or proxy variables would apply to loopback.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or it would inherit a back-off.
  arguments.SetMaxReceiveMessageSize(32 << 20);
  if (!route.server_name.empty()) arguments.SetSslTargetNameOverride(route.server_name);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

Error unverified(const std::string& address, const Access& access) {
  const std::string remedy = asks_for_tls(access)
                                 ? "check `ca` and `server_name`, and that the daemon uses TLS."
                                 : "give its token, and copy its certificate to " +
                                       (tls_folder() / kCertificateFile).string() +
                                       "; or set `insecure` if the daemon has it.";
  return {Error::Kind::kConfig, "the daemon at " + address + " is not trusted: " + remedy};
}

// Gives the connection a channel on which the daemon answers, once it listens.
void find_route(Connection& connection, const Access& access, system_clock::time_point deadline) {
  for (int failed_handshakes = 0;; std::this_thread::sleep_for(milliseconds(100))) {
    const ServerOwner owner = owner_of_server(connection.address);
    const std::vector<Access> routes = routes_for(access, owner);
    grpc::Status failure;
    for (const Access& route : routes) {
      connection.token = route.token;
      connection.channel = open_channel(connection.address, route);
      connection.checks_owner =
          owner == ServerOwner::kThisUser && !asks_for_tls(route) && !route.insecure;
      if (connection.status(deadline, &failure)) return;
      if (failure.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
        throw Error(Error::Kind::kConfig, "the daemon at " + connection.address +
                                              " refuses this client: " + failure.error_message());
      }
    }
    if (owner == ServerOwner::kAnotherUser && !asks_for_tls(access))
      throw connection.of_another_user();
    // Once is no proof: the daemon may have come up between two routes.
    if (failure.error_message().find("handshake failed") != std::string::npos &&
        ++failed_handshakes > 1)
      throw unverified(connection.address, access);
    if (system_clock::now() >= deadline)
      throw routes.empty() ? unverified(connection.address, access) : connection.silent();
  }
}

}  // namespace

std::shared_ptr<const Connection> connect(const std::string& address, milliseconds timeout,
                                          const Access& access) {
  if (std::ranges::any_of(access.token, [](char c) { return c <= ' ' || c > '~'; }))
    throw Error(Error::Kind::kConfig, "the token must be ASCII text without spaces or line ends.");
  if (access.insecure && asks_for_tls(access))
    throw Error(Error::Kind::kConfig, "`insecure` means no TLS: set only one of the two.");
  auto connection = std::make_shared<Connection>(Connection{address, timeout, "", nullptr});

  const auto deadline = system_clock::now() + timeout;
  Error error = connection->silent();
  find_route(*connection, access, deadline);
  while (const auto status = connection->status(deadline)) {
    if (connection->checked(*status).state() == Status::STATE_SERVING) return connection;
    if (status->state() == Status::STATE_FAILED) {
      throw Error(Error::Kind::kDevice, status->activity());
    }
    error = connection->unavailable(status->state() == Status::STATE_DRAINING
                                        ? "is stopping: use another, or start it again."
                                        : "is still loading (" + status->activity() +
                                              "): allow a longer timeout.");
    std::this_thread::sleep_for(milliseconds(50));
  }
  throw Error(error);
}

milliseconds timeout_of(const std::shared_ptr<const Connection>& connection) {
  return connection->timeout;
}

Status status_of(const std::shared_ptr<const Connection>& connection) {
  if (auto status = connection->status(system_clock::now() + connection->timeout))
    return connection->checked(*status);
  throw connection->silent();
}

std::unique_ptr<Call> start_call(const std::shared_ptr<const Connection>& connection) {
  // gRPC reconnects by itself, to whoever has the address by then.
  if (connection->checks_owner && owner_of_server(connection->address) == ServerOwner::kAnotherUser)
    throw connection->of_another_user();
  return std::make_unique<GrpcCall>(connection);
}

}  // namespace starfeed::client
