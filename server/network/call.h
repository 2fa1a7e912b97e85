// One gRPC call, as a stream of bytes in both directions. Any kind of call is that on the wire, and
// generated code would parse a request before its sender is known.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <optional>

#include "kernels/base/mutex.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

// Thread-safe. It holds no thread, and lasts until gRPC is done with it, after finish().
class Call final : public grpc::ServerGenericBidiReactor {
 public:
  // For a client to send its first message, and to hang up after a failure.
  static constexpr std::chrono::seconds kTimeout{10};

  // Gets a request, or nothing at their end, and says whether it wants more. It runs on one of
  // gRPC's few threads, so it must not wait.
  using Reader = std::function<bool(std::optional<std::string_view>)>;

  static std::shared_ptr<Call> create(grpc::CallbackServerContext& context);

  // Once the last reader has had enough. The call is cancelled if its first request is late.
  void read(Reader reader);
  // Waits for the write before it. Returns false once the client is gone.
  bool write(const google::protobuf::Message& response);
  // Waits until the last write is done.
  void flush();
  // `handler` runs when the client is gone, or at once if it is.
  void on_cancel(std::function<void()> handler);
  // While a reader wants more. Cancels the call after `timeout`.
  void await_end_of_requests(std::chrono::seconds timeout);
  // Once. It flushes first.
  void finish(const grpc::Status& status = {}, const google::protobuf::Message* last = nullptr);

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

 private:
  explicit Call(grpc::CallbackServerContext& context) : context_(context) {}

  grpc::CallbackServerContext& context_;  // Valid until finish().
  std::shared_ptr<Call> self_;
  grpc::Alarm alarm_;
  // gRPC's, while it reads or writes.
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;

  Mutex mutex_;
  std::condition_variable changed_;
  Reader reader_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> on_cancel_ ABSL_GUARDED_BY(mutex_);
  bool has_read_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_all_requests_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_finished_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace starfeed
