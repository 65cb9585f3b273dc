// Needs: probes/exec/docker_output
#include "../fuzz.h"
#include "base/wire.h"
#include "core/node_view.h"
#include "probes/exec/docker_output.h"

using namespace watchdog;

void fuzz(std::string_view input) {
  exec::DockerOutput whole;
  whole.feed(input);
  exec::DockerOutput in_pieces;
  for (const char& byte : input) in_pieces.feed({&byte, 1});
  require(whole.is_valid() == in_pieces.is_valid() && whole.text() == in_pieces.text(),
          "how a stream is cut makes no difference");

  static_cast<void>(wire::decode<NodeView>(input));
}
