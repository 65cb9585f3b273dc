#include <gmock/gmock.h>

#include "base/text.h"
#include "kubelet/flags.h"
#include "kubelet/quantity.h"
#include "kubelet/reservations.h"
#include "kubelet/settings.h"
#include "kubelet/yaml.h"
#include "scratch.h"

namespace watchdog::resources {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

const std::string preamble = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const std::string inputs = "tests/unit/resources/inputs";

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

std::string as_json(std::string_view yaml) {
  const Result<Json> value = parse_yaml(yaml);
  return value ? value->dump() : value.error().message;
}

Result<Reservations> try_reading(std::string_view line, const std::string& folder = inputs) {
  return read_reservations(*split_arguments(line), folder);
}

Reservations reading(std::string_view line, const std::string& folder = inputs) {
  const Result<Reservations> reservations = try_reading(line, folder);
  EXPECT_EQ(error_of(reservations), "no error");
  return reservations.value_or({});
}

TEST(Yaml, TypesPlainScalarsAsKubernetesDoes) {
  EXPECT_EQ(as_json("[1, 0x10, 010, 1_000, 0.5, '1', 1Gi, 1.2.3, yes, Off, ~, '', !!str 5, -]"),
            R"([1,16,8,1000,0.5,"1","1Gi","1.2.3",true,false,null,"","5","-"])");
  EXPECT_EQ(as_json(""), "null");
  EXPECT_EQ(as_json("# nothing\n"), "null");
}

TEST(Yaml, ReadsJsonAndWindowsFiles) {
  EXPECT_EQ(as_json("{\n\t\"a\":[1,\"\\/\"]\n}"), R"({"a":[1,"/"]})");
  EXPECT_EQ(parse_yaml(R"({"a": "\ud83d\ude00"})").value_or({})["a"].text(), "\U0001F600");
  EXPECT_EQ(as_json("\xEF\xBB\xBF"
                    "a: b\r\nc: d\r\n"),
            R"({"a":"b","c":"d"})");
}

TEST(Yaml, ExpandsAliasesAndMergeKeys) {
  EXPECT_EQ(as_json("a: &x {p: 1, q: 2}\nb: {<<: [{p: 0}, *x], q: 3}"),
            R"({"a":{"p":1,"q":2},"b":{"p":0,"q":3}})");
  EXPECT_THAT(as_json("a: &x [*x]"), HasSubstr("the alias *x has no anchor"));
}

TEST(Yaml, RefusesAnAliasBombAndDeepNesting) {
  std::string bomb = "a0: &a0 [x, x, x, x]\n";
  std::string tower = "a0: &a0 [x]\n";
  for (int i = 1; i < 100; ++i) {
    bomb += cat("a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, ", *a", i - 1, "]\n");
    tower += cat("a", i, ": &a", i, " [*a", i - 1, "]\n");
  }
  EXPECT_THAT(as_json(bomb), HasSubstr("aliases expand to too many values"));
  EXPECT_THAT(as_json(tower), HasSubstr("nested more than 64 levels"));
  EXPECT_THAT(as_json(std::string(500'000, '[')), HasSubstr("nested more than 64 levels"));
}

TEST(Yaml, AnErrorHasItsLine) {
  EXPECT_THAT(as_json("a:\n\tb: c\n"), AllOf(HasSubstr("line 2"), HasSubstr("not tabs")));
  EXPECT_THAT(as_json("a: b\nc: \xFF\n"), HasSubstr("line 2"));
}

TEST(Quantity, IsExactAndRoundsUp) {
  for (const auto& [text, value] :
       std::vector<std::pair<std::string, std::int64_t>>{{"700Mi", 700 * mib},
                                                         {"0.5Gi", 512 * mib},
                                                         {"0.2Gi", 214'748'365},
                                                         {"1.1G", 1'100'000'000},
                                                         {"1e3", 1000},
                                                         {"129e6", 129'000'000},
                                                         {"1E+2", 100},
                                                         {"1E", 1'000'000'000'000'000'000},
                                                         {"512m", 1},
                                                         {"1k", 1000},
                                                         {".5Ki", 512},
                                                         {"+5.", 5},
                                                         {"0", 0},
                                                         {"1e-99", 1}}) {
    EXPECT_EQ(parse_quantity(text).value_or(-1), value) << text;
  }
  EXPECT_EQ(*parse_quantity("0.25", 3), 250);
}

TEST(Quantity, SaysWhatWasMeant) {
  for (const auto& [text, cause] :
       std::vector<std::pair<std::string, std::string>>{{"512MB", "write 512M or 512Mi"},
                                                        {"1gi", "write 1G or 1Gi"},
                                                        {"1K", "write 1k or 1Ki"},
                                                        {"1 Gi", "write 1Gi"},
                                                        {"0,5", "with a point"},
                                                        {"-1", "negative"},
                                                        {"", "number"},
                                                        {"1.2.3", "number"},
                                                        {"9Ei", "too large"},
                                                        {"5%", "the units are"}}) {
    EXPECT_THAT(error_of(parse_quantity(text)), HasSubstr(cause)) << text;
  }
}

TEST(Reservations, AFileAloneGetsTheDefaultEviction) {
  const Reservations read = reading("--config system-only.yaml");
  EXPECT_EQ(read.reserved, (Shares{.system = {100, 700 * mib}}));
  EXPECT_EQ(read.eviction_hard.size(), 5U);
}

TEST(Reservations, AWindowsFileWithAnAlias) {
  const Reservations read = reading("--config windows.yaml");
  EXPECT_EQ(read.reserved, (Shares{{500, 512 * mib, gib}, {500, 512 * mib, gib}}));
  EXPECT_THAT(read.eviction_hard, ElementsAre(Pair("memory.available", "5%")));
}

TEST(Reservations, DropInsMergeAndFlagsReplace) {
  EXPECT_EQ(reading("--config config.json --config-dir config.json.d").reserved.kube,
            (Amounts{70, 1'500'000'000, gib}));
  EXPECT_EQ(reading("--config config.json --kube-reserved cpu=1").reserved.kube, Amounts{1000});
  EXPECT_EQ(reading("--config config.json --kube-reserved=").reserved.kube, Amounts{});
  EXPECT_EQ(reading("--kube_reserved cpu=1 -v 2 --fail-swap-on --kube-reserved=pid=9").reserved.kube,
            (Amounts{1000, 0, 0, 9}));
  EXPECT_EQ(reading("--kube-reserved 'cpu=250m, memory=0.5Gi'").reserved.kube, (Amounts{250, 512 * mib}));
}

TEST(Reservations, DropInsGoInOrderAndNullDeletes) {
  const Scratch scratch;
  scratch.write("main", preamble + "kubeReserved: {cpu: 1m, memory: 1Gi}");
  scratch.write("d/10/deep.conf", preamble + "kubeReserved: {cpu: 2m, memory: null}");
  scratch.write("d/9.conf", preamble + "kubeReserved: {cpu: 3m}\nevictionHard: {nodefs.available: 0%}");
  scratch.write("d/99.yaml", preamble + "kubeReserved: {cpu: 4m}");
  const Reservations read = reading("--config main --config-dir d", scratch.path());
  EXPECT_EQ(read.reserved.kube, Amounts{3});
  EXPECT_EQ(read.eviction_hard.size(), 4U);
  EXPECT_THAT(read.notes, ElementsAre(HasSubstr("99.yaml: the kubelet ignores")));
}

TEST(Reservations, ReservedCpusReplaceBothReservationsOfCpu) {
  EXPECT_EQ(reading("--kube-reserved cpu=1,memory=1Gi --reserved-cpus 0-1,1,4").reserved,
            (Shares{{0, gib}, {3000}}));
}

TEST(Reservations, NearMissesInFlagsNameTheirCause) {
  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--kube-reserved cpu=250m, memory=0.5Gi",
            "an unquoted space splits the value of --kube-reserved"},
           {"--kube-reserved memory=512MB", "\"MB\" is no unit"},
           {"--kube-reserved mem=1Gi", "it can reserve cpu, memory"},
           {"--kube-reserve cpu=1", "write --kube-reserved"},
           {"--kube-reserved", "needs a value"},
           {"-kube-reserved cpu=1", "two dashes"},
           {"--eviction-hard memory.available=1Gi", "the form is memory.available<100Mi"},
           {"--eviction-hard memory.free<1Gi", "as a signal"},
           {"--eviction-hard memory.available<120%", "no percentage"},
           {"--reserved-cpus 3-1", "a list of CPUs"},
           {"--config absent.yaml", "absent.yaml"}}) {
    EXPECT_THAT(error_of(try_reading(line)), HasSubstr(cause)) << line;
  }
  EXPECT_THAT(reading("--kube-reserved memory=512m").notes, ElementsAre(HasSubstr("0.512 bytes")));
  EXPECT_THAT(reading("--kube-reserved memory=512Mi,cpu=2").notes, IsEmpty());
}

TEST(Reservations, MistakesInAFileNameTheLine) {
  const Scratch scratch;
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {preamble + "kubeReserved:\n  cpu: 1m\n  memory: 1GB\n", "/file:5: "},
           {preamble + "kubeReserved:\n  cpu: 0.5\n",
            "/file:4: the kubelet refuses kubeReserved cpu 0.5: it must be a string"},
           {"", "the file is empty"},
           {"{\"a\": 1, }", "no comma after the last item"},
           {"// note\n{\"a\": 1}", "JSON has no comments"},
           {"```yaml\n" + preamble, "Markdown fence"},
           {"kind:\u00a0KubeletConfiguration", "no-break space"},
           {preamble + "kubeReserved: cpu=1\n", "it must be a map"},
           {"kind: Pod\n", "/file:1: the kubelet refuses a file without \"kind: KubeletConfiguration\""},
           {"{\"kind\": \"KubeletConfiguration\",\n}", "line 2"}}) {
    scratch.write("file", text);
    EXPECT_THAT(error_of(try_reading("--config file", scratch.path())), HasSubstr(cause));
  }
  scratch.write("file", preamble + "KubeReserved: {cpu: 1m}\n");
  EXPECT_THAT(reading("--config file", scratch.path()).notes,
              ElementsAre(HasSubstr(":3: the kubelet ignores")));
  scratch.write("file", preamble + std::string(mib, '#'));
  EXPECT_TRUE(try_reading("--config file", scratch.path()).failed_with(ErrorKind::too_large));
}

TEST(Settings, ComeFromFileAndFlagsDespiteABadReservation) {
  const Scratch scratch;
  scratch.write(
      "file",
      preamble +
          "healthzPort: 0\nport: 1\ncontainerRuntimeEndpoint: unix:///run/a.sock\nkubeReserved: {cpu: x}");
  const auto settings = read_kubelet_settings(
      *split_arguments("--config=file --port 2 --kubeconfig k --hostname-override Node-A --a-future-flag x"),
      scratch.path());
  ASSERT_EQ(error_of(settings), "no error");
  EXPECT_EQ(settings->healthz_port, 0);
  EXPECT_EQ(settings->port, 2);
  EXPECT_EQ(settings->runtime_socket, "/run/a.sock");
  EXPECT_EQ(settings->kubeconfig, scratch.path() + "/k");
  EXPECT_EQ(settings->node_name, "node-a");
}

TEST(KubeletSettings, TheCertificatesDoNotMoveWithTheRootFolder) {
  EXPECT_EQ(read_kubelet_settings({"--root-dir=/data"}, "/")->cert_dir, "/var/lib/kubelet/pki");
  EXPECT_EQ(read_kubelet_settings({"--cert-dir=pki"}, "/etc")->cert_dir, "/etc/pki");
}

}  // namespace
}  // namespace watchdog::resources
