#include "server/network/ask_status.h"

#include <fmt/core.h>
#include <grpcpp/grpcpp.h>

#include <future>
#include <set>

#include "server/network/rpc.h"
#include "server/network/socket_owners.h"
#include "server/network/tls_folder.h"
#include "starfeed/v1/starfeed.grpc.pb.h"

namespace starfeed {
namespace {

struct Route {
  std::optional<TlsMaterial> tls;
  std::string server_name;
  std::optional<std::string> token;
};

// The ways to try, in turn. The token goes only to a daemon that has proved who it is.
std::vector<Route> routes_to(const ListedDaemon& member, ServerOwner owner,
                             const StatusRequest& question) {
  if (question.tls) {
    const std::string host = member.name.starts_with("unix:") ? "localhost" : member.name;
    return {
        {question.tls, question.server_name.empty() ? host : question.server_name, question.token}};
  }
  if (question.insecure) return {{std::nullopt, "", question.token}};
  std::vector<Route> routes;
  if (owner == ServerOwner::kThisUser || (owner == ServerOwner::kUnknown && !question.token))
    routes.emplace_back();
  const std::string trusted =
      member.certificate.empty() ? stored_certificate() : member.certificate;
  if (!trusted.empty())
    routes.push_back({TlsMaterial{"", "", trusted}, kDaemonName, question.token});
  return routes;
}

grpc::Status ask_over(const Route& route, std::chrono::system_clock::time_point deadline,
                      StatusAnswer& answer) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // It would apply even to localhost.
  auto credentials = grpc::InsecureChannelCredentials();
  if (const auto& tls = route.tls) {
    credentials = grpc::SslCredentials({tls->ca, tls->key, tls->certificate});
    arguments.SetSslTargetNameOverride(route.server_name);
  }
  const auto stub =
      v1::Starfeed::NewStub(grpc::CreateCustomChannel(answer.address, credentials, arguments));
  grpc::ClientContext context;
  context.set_deadline(deadline);
  if (route.token) context.AddMetadata("authorization", "Bearer " + *route.token);
  return stub->GetStatus(&context, {}, &answer.status);
}

std::string advice_for(const StatusRequest& question) {
  if (question.tls) return "check the address, --ca, --certificate and --key";
  return fmt::format(
      "check the address; a daemon with a token needs that token, and its certificate as {} or "
      "--ca, or --insecure if it has `insecure: true`",
      (tls_folder() / kCertificateFile).string());
}

StatusAnswer ask(const ListedDaemon& member, const StatusRequest& question) {
  const auto deadline = std::chrono::system_clock::now() + question.timeout;
  const ServerOwner owner = owner_of_server(member.address);
  StatusAnswer answer{member.address, {}, {}};
  grpc::Status status(grpc::StatusCode::UNAVAILABLE, "there is no certificate to verify it by");
  for (const Route& route : routes_to(member, owner, question)) {
    if (status.error_code() == grpc::StatusCode::UNAVAILABLE)
      status = ask_over(route, deadline, answer);
  }
  if (status.ok()) return answer;
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    answer.problem = fmt::format("the daemon at {} refuses this client: {}", member.address,
                                 status.error_message());
  } else if (owner == ServerOwner::kAnotherUser && !question.tls) {
    answer.problem = fmt::format(
        "{} belongs to another user: start your own daemon at another address, or get that user's "
        "token and certificate.",
        member.address);
  } else {
    answer.problem = fmt::format(
        "no Starfeed daemon answers at {} ({}): {}; or start one with `starfeed serve CONFIG`.",
        member.address, status.error_message(), advice_for(question));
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
