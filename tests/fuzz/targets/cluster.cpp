// Instruments: clients/kubernetes/{formats,item_splitter,kubeconfig} kubelet/yaml
// Instruments: checks/pods/probes/cluster_view explain/probes/pod_objects
#include "../fuzz.h"
#include "base/text.h"
#include "checks/pods/probes/probes.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/item_splitter.h"
#include "clients/kubernetes/kubeconfig.h"
#include "explain/probes/probes.h"
#include "kubelet/yaml.h"

namespace watchdog::fuzz {
namespace {

using namespace kubernetes;

std::vector<std::string> items_of(std::string_view input, ItemSplitter::Stream kind, std::size_t piece_size) {
  std::vector<std::string> items;
  ItemSplitter splitter(kind,
                        [&items](const Json& item) { return !items.emplace_back(item.dump()).empty(); });
  for (std::size_t at = 0; at < input.size() && splitter.feed(input.substr(at, piece_size));)
    at += piece_size;
  return items;
}

void object_stream(std::string_view input) {
  for (const auto kind : {ItemSplitter::Stream::list, ItemSplitter::Stream::watch}) {
    require(items_of(input, kind, input.size()) == items_of(input, kind, 1),
            "how a stream is cut makes no difference");
  }
  const Result<Json> list = Json::parse(input);
  // The JSON library takes a NUL byte for the end of the text.
  if (!list || list->type() != Json::Type::object || contains(input, {"\0", 1})) return;
  if (contains(input, R"("managedFields":[)")) return;  // The splitter drops these.
  std::vector<std::string> expected;
  for (const Json& member : list->items()) {
    for (const Json& item : member.items()) {
      if (member.type() == Json::Type::array && item.type() == Json::Type::object)
        expected.push_back(item.dump());
    }
  }
  require(items_of(input, ItemSplitter::Stream::list, 7) == expected, "the items are those of the whole");
}

void node_object(std::string_view input) {
  const ApiNode node = pods::parse_node(Json::parse(input).value_or({}), "pause");
  require(!node.pause || node.pause->value.size() <= 200, "an annotation is bounded");
  for (const auto& condition : node.conditions) require(condition.message.size() <= 1000, "so is a message");
}

void pod_object(std::string_view input) {
  const Json object = Json::parse(input).value_or({});
  require(pods::parse_pod_status(object).grace >= 0s, "no grace period is negative");
  const explanation::PodObject pod = explanation::parse_pod_object(object);
  for (const auto& container : pod.containers)
    require(container.message.size() <= 600, "a message is bounded");
}

void kubeconfig(std::string_view input) {
  // These would name files outside the scratch folder.
  const std::string document = parse_yaml(input).value_or({}).dump();
  for (const char* key : {"certificate-authority", "client-certificate", "client-key", "tokenFile"}) {
    if (contains(document, cat('"', key, "\":"))) return;
  }
  const std::string path = scratch_file("kubeconfig", input);
  const Result<Kubeconfig> config = read_kubeconfig(path);
  if (!config) return require(config.error().message.starts_with(path), "an error names its file");
  require(!config->server.host.empty() && config->server.port > 0 && config->server.port < 65536,
          "a server has a host and a port");
  require(config->server.tls || (config->token.empty() && !config->plugin), "no token travels in the clear");
}

void timestamp(std::string_view input) {
  for (const std::optional<WallTime> time : {parse_timestamp(input), parse_http_date(input)}) {
    if (!time || *time < WallTime{} || *time > WallTime{forever}) continue;
    require(parse_timestamp(format_utc(*time)) == time, "a time reads back the same");
  }
}

void encodings(std::string_view input) {
  require(decode_base64(encode_base64(input)) == input, "base64 reads back the same");
  require(decode_base64(input).value_or("").size() <= input.size(), "base64 only shrinks");
  require(escape_url(input).find_first_of("/?&#= \r\n") == std::string::npos,
          "a name cannot leave its place");
}

void no_proxy(std::string_view input) {
  const bool direct = bypasses_proxy("10.0.0.1", 6443, input);
  require(!direct || bypasses_proxy("10.0.0.1", 6443, cat("other.invalid,", input)),
          "an entry takes none away");
  require(bypasses_proxy("api.invalid", 443, cat(input, ",.invalid")), "no entry hides the next");
}

}  // namespace

Target cluster_target() {
  return {{"objects", object_stream}, {"node", node_object}, {"pod", pod_object},
          {"kubeconfig", kubeconfig}, {"time", timestamp},   {"encodings", encodings},
          {"no-proxy", no_proxy}};
}

}  // namespace watchdog::fuzz
