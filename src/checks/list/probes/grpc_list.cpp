#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "checks/list/probes/probes.h"
#include "clients/cri.h"
#include "clients/kept_connections.h"
#include "containerd_daemon.pb.h"
#include "cri.pb.h"

namespace watchdog {
namespace {

constexpr const char* native_version = "/containerd.services.version.v1.Version/Version";

using Replies = std::vector<Result<std::string>>;

std::optional<Error> first_error(const Replies& replies) {
  for (const Result<std::string>& reply : replies) {
    if (!reply) return reply.error();
  }
  return std::nullopt;
}

WallTime from_nanoseconds(std::int64_t nanoseconds) {
  return WallTime(Duration(nanoseconds / 1000));
}

ContainerState to_state(cri::ContainerState state) {
  if (state == cri::CONTAINER_CREATED) return ContainerState::created;
  if (state == cri::CONTAINER_RUNNING) return ContainerState::running;
  return state == cri::CONTAINER_EXITED ? ContainerState::exited : ContainerState::unknown;
}

template <class Listed>
std::string annotation(const Listed& listed, std::string_view key) {
  for (const cri::Pair& pair : listed.annotations()) {
    if (pair.key() == key) return pair.value();
  }
  return "";
}

Inventory to_inventory(const cri::ListContainersResponse& containers,
                       const cri::ListPodSandboxResponse& sandboxes, const ListProbe& probe) {
  Inventory inventory;
  for (const cri::Container& listed : containers.containers()) {
    Container& container =
        inventory.containers.emplace_back(Container{.id = listed.id(),
                                                    .sandbox_id = listed.pod_sandbox_id(),
                                                    .name = listed.metadata().name(),
                                                    .state = to_state(listed.state()),
                                                    .created = from_nanoseconds(listed.created_at())});
    for (const cri::Pair& label : listed.labels())
      add_label(container, label.key(), label.value(), probe.labels);
    container.image = listed.image_ref();
    const auto grace = parse_integer(annotation(listed, "io.kubernetes.pod.terminationGracePeriod"));
    container.grace_period = std::clamp<std::int64_t>(grace.value_or(0), 0, forever / 1s) * 1s;
  }
  for (const cri::PodSandbox& listed : sandboxes.items()) {
    Container labelled;
    for (const cri::Pair& label : listed.labels())
      add_label(labelled, label.key(), label.value(), probe.labels);
    inventory.sandboxes.push_back(
        {.id = listed.id(),
         .pod = cat(listed.metadata().pod_namespace(), "/", listed.metadata().name()),
         .pod_uid = listed.metadata().uid(),
         .ready = listed.state() == cri::SANDBOX_READY,
         .created = from_nanoseconds(listed.created_at()),
         .handler = listed.runtime_handler(),
         .labels = std::move(labelled.labels),
         .source = annotation(listed, "kubernetes.io/config.source")});
  }
  return inventory;
}

using google::protobuf::internal::WireFormatLite;

struct Field {
  int number = 0;
  std::uint64_t value = 0;
  std::optional<std::string_view> bytes;
};

// False if the message is broken, or as soon as `visit` returns false.
template <class Visit>
bool visit_fields(std::string_view message, Visit visit) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(message.data()),
                                               static_cast<int>(message.size()));
  while (const std::uint32_t tag = input.ReadTag()) {
    Field field{.number = WireFormatLite::GetTagFieldNumber(tag)};
    const WireFormatLite::WireType type = WireFormatLite::GetTagWireType(tag);
    if (type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size)) return false;
      field.bytes =
          message.substr(static_cast<std::size_t>(input.CurrentPosition()), static_cast<std::size_t>(size));
      if (!input.Skip(size)) return false;
    } else if (type == WireFormatLite::WIRETYPE_VARINT) {
      if (!input.ReadVarint64(&field.value)) return false;
    } else {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    if (!visit(field)) return false;
  }
  return input.ConsumedEntireMessage();
}

bool is_too_long(std::string_view list) {
  constexpr std::size_t max_fields = 1'000'000;
  std::size_t entries = 0;
  std::size_t fields = 0;
  visit_fields(list, [&](const Field& entry) {
    visit_fields(entry.bytes.value_or(""),
                 [&fields](const Field& /*field*/) { return ++fields <= max_fields; });
    return ++entries <= max_list_entries;
  });
  return entries > max_list_entries || fields > max_fields;
}

Result<ListReply> list_cri(const GrpcConnection& connection, const ListProbe& probe, CriApi api,
                           Deadline deadline) {
  std::vector<GrpcCall> calls;
  for (const char* method : {"Version", "ListContainers", "ListPodSandbox"})
    calls.push_back({cri_method(api, method), ""});
  if (!probe.skip_status) calls.push_back({cri_method(api, "Status"), ""});
  // CRI answers from memory; this reaches containerd's database too.
  const bool native = probe.endpoint.kind == RuntimeKind::containerd;
  if (native) calls.push_back({"/containerd.services.namespaces.v1.Namespaces/List", ""});
  Replies replies = connection.call_all(calls, deadline);
  if (native && replies.back().failed_with(ErrorKind::unimplemented)) replies.pop_back();
  if (const std::optional<Error> error = first_error(replies)) return *error;

  const Error malformed{ErrorKind::invalid, "the list is not valid protobuf"};
  const auto version = GrpcConnection::parse<cri::VersionResponse>(replies[0]);
  const auto container_digest = digest_of_cri_list(*replies[1], cri::Container::kStateFieldNumber);
  const auto sandbox_digest = digest_of_cri_list(*replies[2], cri::PodSandbox::kStateFieldNumber);
  if (!version || !container_digest || !sandbox_digest) return malformed;
  ListReply reply{.cri = api,
                  .version = version->runtime_version(),
                  .bytes = static_cast<std::int64_t>(std::max(replies[1]->size(), replies[2]->size())),
                  .digest = *container_digest + *sandbox_digest + digest_of(join(probe.labels, " "), 0)};
  if (!probe.skip_status) {
    const auto status = GrpcConnection::parse<cri::StatusResponse>(replies[3]);
    if (status) reply.network_problem = network_problem_in(*status);
  }
  if (reply.digest == probe.known_digest) return reply;
  if (is_too_long(*replies[1]) || is_too_long(*replies[2]))
    return Error{ErrorKind::too_large, "the list is too long"};

  const auto containers = GrpcConnection::parse<cri::ListContainersResponse>(replies[1]);
  const auto sandboxes = GrpcConnection::parse<cri::ListPodSandboxResponse>(replies[2]);
  if (!containers || !sandboxes) return malformed;
  reply.inventory = to_inventory(*containers, *sandboxes, probe);
  return reply;
}

Result<ListReply> list_without_cri(const GrpcConnection& connection, const ListProbe& probe,
                                   Deadline deadline) {
  ListReply reply{.cri = CriApi::none, .inventory = Inventory{}};
  if (probe.endpoint.kind != RuntimeKind::containerd) return reply;
  // The filter matches nothing: containerd walks its containers, and spares us their specifications.
  containerd_daemon::ListContainersRequest none;
  none.add_filters("id==runtime-watchdog");
  const Replies replies = connection.call_all(
      {{native_version, ""},
       {"/containerd.services.containers.v1.Containers/List", none.SerializeAsString(), "moby"}},
      deadline);
  if (const std::optional<Error> error = first_error(replies)) return *error;
  const auto version = GrpcConnection::parse<containerd_daemon::VersionResponse>(replies[0]);
  if (!version) return version.error();
  reply.version = version->version();
  return reply;
}

Result<ListReply> list_on(const GrpcConnection& connection, const ListProbe& probe, Deadline deadline) {
  for (const CriApi api : {CriApi::v1, CriApi::v1alpha2}) {
    Result<ListReply> reply = list_cri(connection, probe, api, deadline);
    if (!reply.failed_with(ErrorKind::unimplemented)) return reply;
  }
  return list_without_cri(connection, probe, deadline);
}

}  // namespace

std::optional<std::uint64_t> digest_of_cri_list(std::string_view list, int state_field) {
  std::uint64_t digest = 0;
  const bool whole = visit_fields(list, [&](const Field& entry) {
    if (entry.number != 1 || !entry.bytes) return true;
    std::string_view id;
    std::uint64_t state = 0;
    const bool readable = visit_fields(*entry.bytes, [&](const Field& field) {
      if (field.number == 1 && field.bytes) id = *field.bytes;
      if (field.number == state_field && !field.bytes) state = field.value;
      return true;
    });
    digest += digest_of(id, state);
    return readable;
  });
  return whole ? std::optional(digest) : std::nullopt;
}

Result<ListReply> list_over_grpc(const ListProbe& probe, Deadline deadline) {
  static KeptConnections kept;
  if (std::optional<KeptConnections::Entry> old = kept.take(probe.endpoint.socket)) {
    Result<ListReply> reply = list_on(old->connection, probe, deadline);
    if (reply) kept.put(probe.endpoint.socket, std::move(*old));
    // Any other failure may be that of the connection alone, and only a new one can tell.
    if (reply || reply.failed_with(ErrorKind::timeout)) return reply;
  }
  const std::optional<FileStatus> socket = read_cached_status(probe.endpoint.socket);
  const Result<GrpcConnection> connection = GrpcConnection::open(probe.endpoint.socket, deadline);
  if (!connection) return connection.error();
  Result<ListReply> reply = list_on(*connection, probe, deadline);
  // CRI-O waits for its clients when it stops, and nobody reads from a connection that is kept.
  if (reply && socket && probe.endpoint.kind == RuntimeKind::containerd)
    kept.put(probe.endpoint.socket, {*connection, *socket});
  return reply;
}

Result<Done> ping_over_grpc(const Endpoint& endpoint, Deadline deadline) {
  const Result<GrpcConnection> connection = GrpcConnection::open(endpoint.socket, deadline);
  if (!connection) return connection.error();
  const std::string method =
      endpoint.kind == RuntimeKind::containerd ? native_version : cri_method(endpoint.cri, "Version");
  const Result<std::string> reply = connection->call_all({{method, ""}}, deadline)[0];
  if (reply.failed_with(ErrorKind::timeout) || reply.failed_with(ErrorKind::refused)) return reply.error();
  return Done{};
}

}  // namespace watchdog
