// The calls of starfeed.proto.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/sync_stream.h>

#include <functional>
#include <map>
#include <mutex>

#include "server/service/access.h"
#include "server/service/listener.h"
#include "server/service/session.h"

namespace starfeed {

// The synchronous API, with a reading and a writing thread per stream. Both sleep while the client
// does, and both return when the call is cancelled.
//
// Generated code would parse a request before its sender is known. So each method is registered as
// a stream of bytes, which is the same on the wire.
class Calls final : public grpc::Service {
 public:
  static constexpr const char* kName = "starfeed.v1.Starfeed";

  Calls(Engine& engine, const Access& access, Listener& listener, bool owner_only,
        std::function<void()> report_unhealthy);

  void set_port(int port) { port_ = port; }
  void drain();

 private:
  template <class Response>
  using Call = grpc::ServerReaderWriter<Response, grpc::ByteBuffer>;

  template <class Response>
  void add(const char* path, grpc::Status (Calls::*method)(grpc::ServerContext&, Call<Response>&));

  grpc::Status get_status(grpc::ServerContext& context, Call<v1::GetStatusResponse>& call);
  grpc::Status stream(grpc::ServerContext& context, Call<v1::StreamResponse>& call);
  grpc::Status get_image(grpc::ServerContext& context, Call<v1::GetImageResponse>& call);

  const char* refusal_of(const grpc::ServerContext& context) const;
  std::optional<std::string> conflict(
      const google::protobuf::RepeatedPtrField<std::string>& ids) const;
  std::shared_ptr<FairQueue::Lane> lane_of(const std::string& peer);
  void serve(Session& session, int most_fields, grpc::ServerContext& context,
             Call<v1::StreamResponse>& call);
  // Returns whether the stream ended in a failure.
  bool write_responses(Session& session, Call<v1::StreamResponse>& call);
  void notice_device_failure();
  // The session is listed for as long as the result is kept.
  std::shared_ptr<void> enlist(Session& session);

  Engine& engine_;
  const Access& access_;
  Listener& listener_;
  const bool owner_only_;
  const std::function<void()> report_unhealthy_;
  std::atomic<int> port_ = 0;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::map<uint64_t, Session*> sessions_;
  std::map<std::string, std::weak_ptr<FairQueue::Lane>> lanes_;
  uint64_t last_id_ = 0;
};

}  // namespace starfeed
