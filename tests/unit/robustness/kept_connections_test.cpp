#include "clients/kept_connections.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "scripted_socket.h"

namespace watchdog {
namespace {

class KeptConnection : public testing::Test {
 protected:
  void SetUp() override {
    const Result<GrpcConnection> connection = GrpcConnection::open(server.path(), Deadline(60s));
    ASSERT_TRUE(connection);
    kept.put(server.path(), {*connection, read_cached_status(server.path()).value()});
  }

  ScriptedSocket server{[](Peer&) {}, ""};
  KeptConnections kept;
};

TEST_F(KeptConnection, ServesFourCallsInAll) {
  for (int call = 2; call <= 4; ++call) {
    const auto entry = kept.take(server.path());
    ASSERT_TRUE(entry) << call;
    EXPECT_FALSE(kept.take(server.path()));
    kept.put(server.path(), *entry);
  }
  EXPECT_FALSE(kept.take(server.path()));
}

TEST_F(KeptConnection, IsDroppedWhenItsSocketIsDeleted) {
  ASSERT_EQ(unlink(server.path().c_str()), 0);
  EXPECT_FALSE(kept.take(server.path()));
}

TEST_F(KeptConnection, IsDroppedWhenAnotherSocketTakesItsPath) {
  const ScriptedSocket other([](Peer&) {}, "");
  ASSERT_EQ(rename(other.path().c_str(), server.path().c_str()), 0);
  EXPECT_FALSE(kept.take(server.path()));
}

}  // namespace
}  // namespace watchdog
