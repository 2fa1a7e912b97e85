// The methods of starfeed.proto.
#pragma once

#include <map>

#include "server/network/access.h"
#include "server/network/call.h"
#include "server/network/listener.h"
#include "server/service/session.h"

namespace starfeed {

// GetStatus is answered on gRPC's own threads. The other calls take a thread each, which writes.
class GrpcService final : public grpc::CallbackGenericService {
 public:
  static constexpr const char* kService = "starfeed.v1.Starfeed";

  GrpcService(Engine& engine, const Access& access, Listener& listener,
              std::function<void()> report_unhealthy);

  void drain();

  grpc::ServerGenericBidiReactor* start(grpc::CallbackServerContext& context,
                                        std::string_view method);
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return start(*context, context->method());
  }

 private:
  void get_status(Call& call, std::optional<std::string_view> bytes);
  // Checks the protocol, takes one of limits.streams, and runs `serve(first request)` on a thread.
  template <class Request, class Response>
  void start_thread(const grpc::CallbackServerContext& context, const std::shared_ptr<Call>& call,
                    std::function<void(Request&)> serve);
  void stream(Call& call, v1::StreamRequest& first, const std::string& peer);
  // Returns whether the stream ended in a failure.
  bool write_responses(Session& session, Call& call);

  const char* refusal_of(const grpc::CallbackServerContext& context) const;
  std::shared_ptr<FairQueue::Client> client_of(const std::string& peer);
  void notice_device_failure();
  // The session is listed for as long as the result is kept.
  std::shared_ptr<void> register_session(Session& session);

  Engine& engine_;
  const Access& access_;
  Listener& listener_;
  const std::function<void()> report_unhealthy_;
  std::atomic<bool> failed_ = false;

  Mutex mutex_;
  std::map<uint64_t, Session*> sessions_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::weak_ptr<FairQueue::Client>> clients_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace starfeed
