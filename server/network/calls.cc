#include "server/network/calls.h"

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <future>

#include "server/service/parse_request.h"
#include "server/service/send_image.h"
#include "server/service/status.h"

namespace starfeed {
namespace {

// For a client to send its first message, and to hang up after a failure.
constexpr std::chrono::seconds kPatience(10);
constexpr int kMostFields = 4096;
constexpr int kMostLabelFields = 1 << 20;

BusyError stopping() { return BusyError("the daemon is stopping: use another, or wait for it."); }

// One of limits.streams, from before a call's first message.
class Seat {
 public:
  explicit Seat(Counters& counters) : taken_(counters.streams), number_(++taken_) {}
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ~Seat() { --taken_; }

  void check(const Engine& engine) const {
    if (engine.is_draining()) throw stopping();
    if (const int64_t most = engine.config().service.limits.streams; number_ > most) {
      throw BusyError(
          "the daemon has all {} of limits.streams open: close some, raise that limit, or add a "
          "daemon.",
          most);
    }
  }

 private:
  std::atomic<int64_t>& taken_;
  int64_t number_;
};

// Returns false at the end of the requests. Throws RunError.
template <class Call>
bool read(Call& call, int most_fields, google::protobuf::Message& request) {
  grpc::ByteBuffer buffer;
  grpc::Slice bytes;
  if (!call.Read(&buffer)) return false;
  if (!buffer.DumpToSingleSlice(&bytes).ok()) return false;
  buffer.Clear();
  parse_request({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}, most_fields, request);
  return true;
}

// A blocking read has no deadline but the call's end.
template <class Request, class Call>
Request read_first(grpc::ServerContext& context, Call& call) {
  std::future<void> alarm;
  std::promise<void> done;  // Its destruction ends the alarm's wait.
  alarm = std::async(std::launch::async, [&context, read = done.get_future()] {
    if (read.wait_for(kPatience) == std::future_status::timeout) context.TryCancel();
  });
  Request request;
  if (!read(call, kMostFields, request)) throw RunError("the call has no request: send one first.");
  return request;
}

}  // namespace

Calls::Calls(Engine& engine, const Access& access, Listener& listener, bool owner_only,
             std::function<void()> report_unhealthy)
    : engine_(engine),
      access_(access),
      listener_(listener),
      owner_only_(owner_only),
      report_unhealthy_(std::move(report_unhealthy)) {
  add("/starfeed.v1.Starfeed/GetStatus", &Calls::get_status);
  add("/starfeed.v1.Starfeed/Stream", &Calls::stream);
  add("/starfeed.v1.Starfeed/GetImage", &Calls::get_image);
}

template <class Response>
void Calls::add(const char* path,
                grpc::Status (Calls::*method)(grpc::ServerContext&, Call<Response>&)) {
  const auto handle = [method](Calls* self, grpc::ServerContext* context, Call<Response>* call) {
    if (const char* refusal = self->refusal_of(*context)) {
      ++self->engine_.counters().errors.back();
      spdlog::debug("refused {}: {}", printable(context->peer()), refusal);
      return grpc::Status(grpc::StatusCode::UNAUTHENTICATED, refusal);
    }
    self->listener_.admit(context->peer());
    try {
      return (self->*method)(*context, *call);
    } catch (const std::exception& exception) {
      const Error error = as_error(exception);
      spdlog::debug("refused a call: {}", error.what());
      const v1::StreamResponse refusal = failure_response(self->engine_, error);
      if constexpr (std::is_same_v<Response, v1::GetStatusResponse>) {
        return grpc::Status(grpc::StatusCode::INVALID_ARGUMENT, error.what());
      } else {
        Response response;
        *response.mutable_failure() = refusal.failure();
        call->Write(response);
        return grpc::Status();
      }
    }
  };
  AddMethod(new grpc::internal::RpcServiceMethod(
      path, grpc::internal::RpcMethod::BIDI_STREAMING,
      new grpc::internal::BidiStreamingHandler<Calls, grpc::ByteBuffer, Response>(handle, this)));
}

const char* Calls::refusal_of(const grpc::ServerContext& context) const {
  if (owner_only_) {
    const std::optional<ListenAddress> peer = parse_host_and_port(context.peer());
    if (!peer || !is_own_connection(peer->port, port_))
      return "it is private to another user: start one of your own.";
  }
  constexpr std::string_view kScheme = "Bearer ";
  std::string_view value;
  const auto& metadata = context.client_metadata();
  if (const auto entry = metadata.find("authorization"); entry != metadata.end())
    value = {entry->second.data(), entry->second.size()};
  if (access_.accepts(value.starts_with(kScheme) ? value.substr(kScheme.size()) : ""))
    return nullptr;
  return value.empty() ? "it needs a token: give the one of its token_file, e.g. in STARFEED_TOKEN."
                       : "the token is wrong: give the one of its token_file.";
}

void Calls::drain() {
  engine_.start_draining();
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) session->refuse_more(stopping());
}

grpc::Status Calls::get_status(grpc::ServerContext& context, Call<v1::GetStatusResponse>& call) {
  const auto request = read_first<v1::GetStatusRequest>(context, call);
  v1::GetStatusResponse response = status_of(engine_);
  response.set_device_conflict(conflict(request.training_devices()).value_or(""));
  if (!request.brief()) {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, session] : sessions_)
      (*response.add_streams() = session->status()).set_id(id);
  }
  call.Write(response);
  return grpc::Status::OK;
}

grpc::Status Calls::get_image(grpc::ServerContext& context, Call<v1::GetImageResponse>& call) {
  if (engine_.data() == nullptr) return {grpc::StatusCode::UNAVAILABLE, engine_.activity()};
  const Seat seat(engine_.counters());
  seat.check(engine_);
  send_image(*engine_.data(), read_first<v1::GetImageRequest>(context, call),
             [&](const auto& part) { return call.Write(part); });
  return grpc::Status::OK;
}

grpc::Status Calls::stream(grpc::ServerContext& context, Call<v1::StreamResponse>& call) {
  if (engine_.data() == nullptr) return {grpc::StatusCode::UNAVAILABLE, engine_.activity()};
  const Seat seat(engine_.counters());
  seat.check(engine_);
  auto first = read_first<v1::StreamRequest>(context, call);
  if (!first.has_open()) throw RunError("a stream must start with `open`.");
  if (const auto problem = engine_.device_failure()) throw DeviceError("{}", *problem);
  if (const auto problem = conflict(first.open().training_devices()))
    throw DeviceError("{}", *problem);
  // The allocator would keep an ended stream's scratch and chunks.
  const auto free_memory = [](Session* session) {
    delete session;
    malloc_trim(0);
  };
  const std::shared_ptr<Session> session(
      new Session(engine_, first.open(), lane_of(context.peer())), free_memory);
  const int most_fields = first.open().given_labels() ? kMostLabelFields : kMostFields;
  first.clear_open();
  serve(*session, most_fields, context, call);
  return grpc::Status::OK;
}

std::optional<std::string> Calls::conflict(
    const google::protobuf::RepeatedPtrField<std::string>& ids) const {
  return engine_.device().conflict(std::vector(ids.begin(), ids.end()));
}

// More streams gain a client no more time. The peers of a Unix socket have no names.
std::shared_ptr<FairQueue::Lane> Calls::lane_of(const std::string& peer) {
  auto lane = std::make_shared<FairQueue::Lane>();
  if (!peer.starts_with("ipv")) return lane;
  const std::lock_guard lock(mutex_);
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.expired(); });
  if (auto known = lanes_[peer].lock()) return known;
  lanes_[peer] = lane;
  return lane;
}

void Calls::serve(Session& session, int most_fields, grpc::ServerContext& context,
                  Call<v1::StreamResponse>& call) {
  if (!call.Write(session.opened())) return;
  const std::shared_ptr<void> listed = enlist(session);
  std::promise<void> all_read;
  std::future<void> writer = std::async(std::launch::async, [&, read = all_read.get_future()] {
    // A drain has a deadline of its own.
    if (write_responses(session, call) && !engine_.is_draining() &&
        read.wait_for(kPatience) == std::future_status::timeout) {
      context.TryCancel();
    }
  });
  try {
    for (bool more = true; more;) {
      v1::StreamRequest request;
      more = read(call, most_fields, request);
      if (more) session.handle(std::move(request));
    }
  } catch (const std::exception& exception) {
    session.refuse_more(as_error(exception));
  }
  all_read.set_value();
  context.IsCancelled() ? session.cancel() : session.finish();
  // A client may also leave after its last request, and nothing wakes a handler for that.
  while (writer.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
    if (context.IsCancelled()) session.cancel();
  }
  session.cancel();
  notice_device_failure();
}

bool Calls::write_responses(Session& session, Call<v1::StreamResponse>& call) {
  for (auto responses = session.next_responses(); !responses.empty();
       responses = session.next_responses()) {
    for (const v1::StreamResponse& response : responses) {
      if (response.has_failure()) notice_device_failure();
      if (!call.Write(response)) {
        session.cancel();
        return false;
      }
      if (response.has_failure()) return true;
    }
  }
  return false;
}

void Calls::notice_device_failure() {
  const std::optional<std::string> failure = engine_.device_failure();
  if (!failure || failed_.exchange(true)) return;
  spdlog::error("{}", printable(*failure));
  report_unhealthy_();
}

std::shared_ptr<void> Calls::enlist(Session& session) {
  std::unique_lock lock(mutex_);
  const uint64_t id = ++last_id_;
  sessions_[id] = &session;
  if (engine_.is_draining()) session.refuse_more(stopping());
  lock.unlock();
  spdlog::debug("stream {} opened: {}", id, session.status().description());
  return {nullptr, [this, id, &session](void*) {
            spdlog::debug("stream {} closed after {} batches", id,
                          session.status().batches_served());
            const std::lock_guard leaving(mutex_);
            sessions_.erase(id);
          }};
}

}  // namespace starfeed
