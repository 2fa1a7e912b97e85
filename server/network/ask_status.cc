#include "server/network/ask_status.h"

#include <fmt/core.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <future>
#include <set>

#include "server/network/grpc_setup.h"
#include "starfeed/v1/starfeed.grpc.pb.h"

namespace starfeed {
namespace {

StatusAnswer ask(const ListedDaemon& member, const StatusRequest& question) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // It would apply even to localhost.
  auto credentials = grpc::InsecureChannelCredentials();
  if (const auto& tls = question.tls) {
    credentials = grpc::SslCredentials({tls->ca, tls->key, tls->certificate});
    const std::string own = member.name.starts_with("unix:") ? "localhost" : member.name;
    arguments.SetSslTargetNameOverride(question.server_name.empty() ? own : question.server_name);
  }
  const auto stub =
      v1::Starfeed::NewStub(grpc::CreateCustomChannel(member.address, credentials, arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + question.timeout);
  if (question.token) context.AddMetadata("authorization", "Bearer " + *question.token);
  StatusAnswer answer{member.address, {}, {}};
  const grpc::Status status = stub->GetStatus(&context, {}, &answer.status);
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    answer.problem = fmt::format("the daemon at {} refuses this client: {}", member.address,
                                 status.error_message());
  } else if (!status.ok()) {
    answer.problem = fmt::format(
        "no Starfeed daemon answers at {} ({}): check the address and, if it uses TLS, --ca, "
        "--certificate and --key; or start one with `starfeed serve CONFIG`.",
        member.address, status.error_message());
  }
  return answer;
}

}  // namespace

std::vector<StatusAnswer> ask_status(const std::vector<ListedDaemon>& members,
                                     const StatusRequest& question) {
  prepare_grpc();
  std::vector<std::future<StatusAnswer>> pending;
  pending.reserve(members.size());
  for (const ListedDaemon& member : members)
    pending.push_back(std::async(std::launch::async, ask, member, question));
  std::vector<StatusAnswer> all;
  // A name's other family is taken for the same hosts, as with localhost.
  std::set<std::pair<std::string, bool>> families;
  const auto is_ipv6 = [](const ListedDaemon& member) { return member.address.starts_with('['); };
  for (size_t i = 0; i < members.size(); ++i) {
    all.push_back(pending[i].get());
    if (all[i].problem.empty()) families.emplace(members[i].name, is_ipv6(members[i]));
  }
  std::vector<StatusAnswer> answers;
  std::set<std::string> seen;
  for (size_t i = 0; i < members.size(); ++i) {
    const bool is_new = all[i].problem.empty()
                            ? seen.insert(all[i].status.instance()).second
                            : !families.contains({members[i].name, !is_ipv6(members[i])}) &&
                                  seen.insert(all[i].address).second;
    if (is_new) answers.push_back(std::move(all[i]));
  }
  return answers;
}

}  // namespace starfeed
