#include "connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <future>
#include <thread>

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

  void authorize(grpc::ClientContext& context) const {
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  }

  Error unavailable(const std::string& what) const {
    return {Error::Kind::kUnavailable, "the daemon at " + address + " " + what};
  }

  Error silent() const {
    return unavailable("did not answer in " + std::to_string(timeout.count()) +
                       " ms: check the address, that it is running, and the TLS settings.");
  }

  // `refusal` gets the reason, if the daemon refuses this client.
  std::optional<Status> status(system_clock::time_point deadline,
                               std::string* refusal = nullptr) const {
    grpc::ClientContext context;
    authorize(context);
    context.set_deadline(deadline);
    context.set_wait_for_ready(true);
    const v1::GetStatusRequest request;
    Status response;
    const auto answered = std::make_shared<std::promise<grpc::Status>>();
    grpc::TemplatedGenericStub<v1::GetStatusRequest, Status>(channel).UnaryCall(
        &context, "/starfeed.v1.Starfeed/GetStatus", {}, &request, &response,
        [answered](const grpc::Status& result) { answered->set_value(result); });
    const grpc::Status result = answered->get_future().get();
    if (refusal != nullptr && result.error_code() == grpc::StatusCode::UNAUTHENTICATED)
      *refusal = result.error_message();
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
    connection_->authorize(context_);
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

}  // namespace

std::shared_ptr<const Connection> connect(const std::string& address, milliseconds timeout,
                                          const Access& access) {
  if (std::any_of(access.token.begin(), access.token.end(),
                  [](char c) { return c <= ' ' || c > '~'; }))
    throw Error(Error::Kind::kConfig, "the token must be ASCII text without spaces or line ends.");
  const bool tls = access.tls || !access.ca.empty() || !access.certificate.empty();
  const auto credentials = tls ? grpc::SslCredentials({access.ca, access.key, access.certificate})
                               : grpc::InsecureChannelCredentials();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // Or proxy variables would apply to loopback.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetMaxReceiveMessageSize(32 << 20);
  if (!access.server_name.empty()) arguments.SetSslTargetNameOverride(access.server_name);
  auto connection = std::make_shared<Connection>(Connection{
      address, timeout, access.token, grpc::CreateCustomChannel(address, credentials, arguments)});

  const auto deadline = system_clock::now() + timeout;
  Error error = connection->silent();
  std::string refusal;
  while (const auto status = connection->status(deadline, &refusal)) {
    if (status->state() == Status::STATE_SERVING) return connection;
    if (status->state() == Status::STATE_FAILED) {
      throw Error(Error::Kind::kDevice, status->activity());
    }
    error = connection->unavailable(status->state() == Status::STATE_DRAINING
                                        ? "is stopping: use another, or start it again."
                                        : "is still loading (" + status->activity() +
                                              "): allow a longer timeout.");
    std::this_thread::sleep_for(milliseconds(50));
  }
  if (!refusal.empty())
    throw Error(Error::Kind::kConfig,
                "the daemon at " + address + " refuses this client: " + refusal);
  throw Error(error);
}

milliseconds timeout_of(const std::shared_ptr<const Connection>& connection) {
  return connection->timeout;
}

Status status_of(const std::shared_ptr<const Connection>& connection) {
  if (auto status = connection->status(system_clock::now() + connection->timeout)) return *status;
  throw connection->silent();
}

std::unique_ptr<Call> start_call(const std::shared_ptr<const Connection>& connection) {
  return std::make_unique<GrpcCall>(connection);
}

}  // namespace starfeed::client
