#include "server/network/grpc_service.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "server/network/versions.h"
#include "server/service/data_summary.h"
#include "server/service/messages.h"
#include "server/service/parse_request.h"

namespace starfeed {
namespace {

constexpr int kMaxFields = 4096;
constexpr int kMaxLabelFields = 1 << 20;

BusyError stopping() { return BusyError("the daemon is stopping: use another, or wait for it."); }

// Empty if the call lacks the key.
std::string_view metadata_of(const grpc::CallbackServerContext& context, const char* key) {
  const auto entry = context.client_metadata().find(key);
  if (entry == context.client_metadata().end()) return {};
  return {entry->second.data(), entry->second.size()};
}

// Throws ConfigError.
void check_protocol(const grpc::CallbackServerContext& context) {
  const auto protocol = parse_number<uint32_t>(metadata_of(context, kProtocolKey)).value_or(0);
  if (protocol == v1::PROTOCOL_CURRENT) return;
  const std::string version(metadata_of(context, kVersionKey).substr(0, 40));
  throw ConfigError("{}",
                    version_mismatch("the daemon", {STARFEED_VERSION, v1::PROTOCOL_CURRENT},
                                     {version.empty() ? "0.2.0 or earlier" : version, protocol}));
}

// Counts a call among limits.streams for as long as the result is kept. Throws BusyError.
std::shared_ptr<void> count_stream(const Engine& engine) {
  std::atomic<int64_t>& open = engine.counters().streams;
  const int64_t number = ++open;
  std::shared_ptr<void> counted(nullptr, [&open](void*) { --open; });
  if (engine.is_draining()) throw stopping();
  if (const int64_t most = engine.config().service.limits.streams; number > most) {
    throw BusyError(
        "the daemon has all {} of limits.streams open: close some, raise that limit, or add a "
        "daemon.",
        most);
  }
  return counted;
}

// Throws RunError.
template <class Request>
Request parsed(std::optional<std::string_view> bytes, int most_fields = kMaxFields) {
  if (!bytes) throw RunError("the call has no request: send one first.");
  Request request;
  parse_request(*bytes, most_fields, request);
  return request;
}

template <class Request>
std::optional<std::string> conflict_of(const Engine& engine, const Request& request) {
  const auto& ids = request.training_devices();
  return engine.device().conflict(std::vector(ids.begin(), ids.end()));
}

// Returns whether `work` got through. If not, the call has ended with its error.
template <class Response, class Work>
bool attempt(const Engine& engine, Call& call, const Work& work) try {
  work();
  return true;
} catch (const std::exception& exception) {
  const Error error = as_error(exception);
  spdlog::debug("refused a call: {}", error.what());
  const v1::StreamResponse refusal = failure_response(engine, error);
  if constexpr (std::is_same_v<Response, v1::GetStatusResponse>) {
    call.finish({grpc::StatusCode::INVALID_ARGUMENT, error.what()});
  } else {
    Response response;
    *response.mutable_failure() = refusal.failure();
    call.finish({}, &response);
  }
  return false;
}

}  // namespace

GrpcService::GrpcService(Engine& engine, const Access& access, Listener& listener,
                         std::function<void()> report_unhealthy)
    : engine_(engine),
      access_(access),
      listener_(listener),
      report_unhealthy_(std::move(report_unhealthy)) {}

grpc::ServerGenericBidiReactor* GrpcService::start(grpc::CallbackServerContext& context,
                                                   std::string_view method) {
  const std::shared_ptr<Call> call = Call::create(context);
  const auto is = [&](const char* name) { return method == fmt::format("/{}/{}", kService, name); };
  if (!is("GetStatus") && !is("Stream") && !is("GetImage")) {
    call->finish({grpc::StatusCode::UNIMPLEMENTED, ""});
    return call.get();
  }
  const std::string peer = context.peer();
  if (const char* refusal = refusal_of(context)) {
    ++engine_.counters().errors.back();
    spdlog::debug("refused {}: {}", printable(peer), refusal);
    call->finish({grpc::StatusCode::UNAUTHENTICATED, refusal});
    return call.get();
  }
  listener_.admit(peer);
  if (is("GetStatus")) {
    call->read([this, call](auto bytes) { return get_status(*call, bytes), false; });
  } else if (engine_.data() == nullptr) {
    call->finish({grpc::StatusCode::UNAVAILABLE, engine_.activity()});
  } else if (is("Stream")) {
    start_thread<v1::StreamRequest, v1::StreamResponse>(
        context, call, [this, call, peer](auto& first) { stream(*call, first, peer); });
  } else {
    start_thread<v1::GetImageRequest, v1::GetImageResponse>(
        context, call, [this, call](const auto& request) {
          send_image(*engine_.data(), request, [&](const auto& part) { return call->write(part); });
        });
  }
  return call.get();
}

template <class Request, class Response>
void GrpcService::start_thread(const grpc::CallbackServerContext& context,
                               const std::shared_ptr<Call>& call,
                               std::function<void(Request&)> serve) {
  // The server outlasts its calls, so a thread touches nothing of it after finish().
  const auto run = [this, call, serve](Request&& request, std::shared_ptr<void> counted) {
    const auto work = [&] {
      const std::shared_ptr<void> until_served = std::move(counted);
      serve(request);
      call->flush();
    };
    if (attempt<Response>(engine_, *call, work)) call->finish();
  };
  attempt<Response>(engine_, *call, [&] {
    check_protocol(context);
    call->read([this, call, run, counted = count_stream(engine_)](auto bytes) mutable {
      attempt<Response>(engine_, *call, [&] {
        std::shared_ptr<void> place = std::move(counted);
        std::thread(run, parsed<Request>(bytes), std::move(place)).detach();
      });
      return false;
    });
  });
}

const char* GrpcService::refusal_of(const grpc::CallbackServerContext& context) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = metadata_of(context, "authorization");
  if (access_.accepts(value.starts_with(kScheme) ? value.substr(kScheme.size()) : ""))
    return nullptr;
  if (value.empty() && !access_.tls())
    return "it needs a token, and takes it in clear text: give it, and connect as insecure.";
  return value.empty() ? "it needs a token: give the one of its token_file, e.g. in STARFEED_TOKEN."
                       : "the token is wrong: give the one of its token_file.";
}

void GrpcService::drain() {
  engine_.start_draining();
  const MutexLock lock(mutex_);
  for (const auto& [id, session] : sessions_) session->refuse_more(stopping());
}

void GrpcService::get_status(Call& call, std::optional<std::string_view> bytes) {
  attempt<v1::GetStatusResponse>(engine_, call, [&] {
    const auto request = parsed<v1::GetStatusRequest>(bytes);
    v1::GetStatusResponse response = engine_.status();
    response.set_device_conflict(conflict_of(engine_, request).value_or(""));
    if (request.with_setup() && engine_.data() != nullptr)
      response.set_setup_json(setup_json(*engine_.data(), engine_.config()));
    if (!request.brief()) {
      const MutexLock lock(mutex_);
      for (const auto& [id, session] : sessions_)
        (*response.add_streams() = session->status()).set_id(id);
    }
    call.finish({}, &response);
  });
}

void GrpcService::stream(Call& call, v1::StreamRequest& first, const std::string& peer) {
  if (!first.has_open()) throw RunError("a stream must start with `open`.");
  if (const auto problem = engine_.device_failure()) throw DeviceError("{}", *problem);
  if (const auto problem = conflict_of(engine_, first.open())) throw DeviceError("{}", *problem);
  // The allocator would keep an ended stream's scratch and chunks.
  const auto free_memory = [](Session* session) {
    delete session;
    malloc_trim(0);
  };
  std::shared_ptr<Session> session;
  {
    // Loading the unlabelled images may take minutes.
    const auto is_cancelled = std::make_shared<std::atomic<bool>>(false);
    call.on_cancel([is_cancelled] { *is_cancelled = true; });
    const CancellationScope scope(is_cancelled.get());
    session.reset(new Session(engine_, first.open(), client_of(peer)), free_memory);
  }
  if (!call.write(session->opened())) return;
  const std::shared_ptr<void> registered = register_session(*session);
  const std::weak_ptr<Session> weak = session;
  call.on_cancel([weak] {
    if (const auto live = weak.lock()) live->cancel();
  });
  const int most_fields = first.open().given_labels() ? kMaxLabelFields : kMaxFields;
  first = {};
  const auto is_unreadable = std::make_shared<std::atomic<bool>>(false);
  call.read([weak, most_fields, is_unreadable](std::optional<std::string_view> bytes) {
    const std::shared_ptr<Session> live = weak.lock();
    if (!live) return false;
    try {
      bytes ? live->handle(parsed<v1::StreamRequest>(bytes, most_fields)) : live->finish();
    } catch (const std::exception& exception) {
      *is_unreadable = true;
      live->refuse_more(as_error(exception));
    }
    return !*is_unreadable;
  });
  // The client hangs up once it has read all. A drain has a deadline of its own.
  const bool has_failed = write_responses(*session, call);
  call.flush();
  if (has_failed && !*is_unreadable)
    call.await_end_of_requests(engine_.is_draining() ? std::chrono::days(1) : Call::kTimeout);
  call.on_cancel(nullptr);
  session->cancel();
  notice_device_failure();
}

// More streams gain a client no more time. The peers of a Unix socket have no names.
std::shared_ptr<FairQueue::Client> GrpcService::client_of(const std::string& peer) {
  auto client = std::make_shared<FairQueue::Client>();
  if (!peer.starts_with("ipv")) return client;
  const MutexLock lock(mutex_);
  std::erase_if(clients_, [](const auto& entry) { return entry.second.expired(); });
  if (auto known = clients_[peer].lock()) return known;
  clients_[peer] = client;
  return client;
}

bool GrpcService::write_responses(Session& session, Call& call) {
  for (auto responses = session.next_responses(); !responses.empty();
       responses = session.next_responses()) {
    for (const v1::StreamResponse& response : responses) {
      if (response.has_failure()) notice_device_failure();
      if (!call.write(response)) return false;
      if (response.has_failure()) return true;
    }
  }
  return false;
}

void GrpcService::notice_device_failure() {
  const std::optional<std::string> failure = engine_.device_failure();
  if (!failure || failed_.exchange(true)) return;
  spdlog::error("{}", printable(*failure));
  report_unhealthy_();
}

std::shared_ptr<void> GrpcService::register_session(Session& session) {
  MutexLock lock(mutex_);
  const uint64_t id = ++last_id_;
  sessions_[id] = &session;
  if (engine_.is_draining()) session.refuse_more(stopping());
  lock.unlock();
  spdlog::debug("stream {} opened: {}", id, session.status().description());
  return {nullptr, [this, id, &session](void*) {
            spdlog::debug("stream {} closed after {} batches", id,
                          session.status().batches_served());
            const MutexLock leaving(mutex_);
            sessions_.erase(id);
          }};
}

}  // namespace starfeed
