#include "server/network/call.h"

#include <grpcpp/impl/codegen/proto_utils.h>

namespace starfeed {
namespace {

grpc::ByteBuffer serialized(const google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  bool owns_buffer = false;
  grpc::SerializationTraits<google::protobuf::Message>::Serialize(message, &bytes, &owns_buffer);
  return bytes;
}

}  // namespace

std::shared_ptr<Call> Call::create(grpc::CallbackServerContext& context) {
  std::shared_ptr<Call> call(new Call(context));
  call->self_ = call;
  call->alarm_.Set(std::chrono::system_clock::now() + kTimeout,
                   [weak = std::weak_ptr(call)](bool has_expired) {
                     const std::shared_ptr<Call> late = has_expired ? weak.lock() : nullptr;
                     if (!late) return;
                     const MutexLock lock(late->mutex_);
                     if (!late->has_read_ && !late->is_finished_) late->context_.TryCancel();
                   });
  return call;
}

void Call::read(Reader reader) {
  const MutexLock lock(mutex_);
  if (is_finished_) return;
  reader_ = std::move(reader);
  StartRead(&request_);
}

void Call::OnReadDone(bool ok) {
  grpc::Slice bytes;
  std::optional<std::string_view> request;
  if (ok && request_.DumpToSingleSlice(&bytes).ok())
    request.emplace(reinterpret_cast<const char*>(bytes.begin()), bytes.size());
  request_.Clear();
  MutexLock lock(mutex_);
  has_read_ = true;
  has_all_requests_ = !request;
  Reader reader = std::exchange(reader_, nullptr);
  lock.unlock();
  if (!request) changed_.notify_all();
  if (reader(request) && request) read(std::move(reader));
}

void Call::await_end_of_requests(std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  MutexLock lock(mutex_);
  while (!has_all_requests_) {
    if (changed_.wait_until(lock, deadline) == std::cv_status::timeout) return context_.TryCancel();
  }
}

bool Call::write(const google::protobuf::Message& response) {
  grpc::ByteBuffer bytes = serialized(response);
  MutexLock lock(mutex_);
  while (is_writing_) changed_.wait(lock);
  if (is_cancelled_) return false;
  is_writing_ = true;
  lock.unlock();
  response_.Swap(&bytes);
  StartWrite(&response_);
  return true;
}

void Call::flush() {
  MutexLock lock(mutex_);
  while (is_writing_) changed_.wait(lock);
}

void Call::OnWriteDone(bool ok) {
  if (!ok) OnCancel();
  const MutexLock lock(mutex_);
  is_writing_ = false;
  changed_.notify_all();
}

void Call::on_cancel(std::function<void()> handler) {
  const MutexLock lock(mutex_);
  on_cancel_ = std::move(handler);
  if (is_cancelled_ && on_cancel_) on_cancel_();
}

void Call::OnCancel() {
  const MutexLock lock(mutex_);
  is_cancelled_ = true;
  if (on_cancel_) on_cancel_();
}

void Call::finish(const grpc::Status& status, const google::protobuf::Message* last) {
  flush();
  MutexLock lock(mutex_);
  is_finished_ = true;
  lock.unlock();
  if (last == nullptr) return Finish(status);
  response_ = serialized(*last);
  StartWriteAndFinish(&response_, {}, status);
}

void Call::OnDone() { self_.reset(); }

}  // namespace starfeed
