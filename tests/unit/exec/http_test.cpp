#include <gmock/gmock.h>

#include "base/text.h"
#include "test_server.h"

namespace watchdog {
namespace {

using testing::HasSubstr;

constexpr Duration timeout = 60s;
constexpr std::string_view status_ok = "HTTP/1.1 200 OK\r\n";
constexpr std::string_view chunked_header = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr std::string_view hello = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";

TestServer::Script sends(std::string_view reply) {
  return [reply = std::string(reply)](const TestServer::Send& send) { send(reply); };
}

TestServer::Script drips(std::string_view reply) {
  return [reply = std::string(reply)](const TestServer::Send& send) {
    for (const char& byte : reply) {
      send({&byte, 1});
      std::this_thread::sleep_for(200us);
    }
  };
}

TestServer::Script repeats(std::string_view start, std::string piece, Duration pause = {}) {
  return [start = std::string(start), piece = std::move(piece), pause](const TestServer::Send& send) {
    send(start);
    while (send(piece)) std::this_thread::sleep_for(pause);
  };
}

Result<HttpResponse> fetch(TestServer::Script script, HttpRequest request = {}, Duration limit = timeout) {
  const TestServer server(std::move(script));
  request.target = "/";
  return http_request(server.address(), request, Deadline(limit));
}

MATCHER_P(FailsWith, kind, "") {
  *result_listener << (arg ? "it succeeded" : arg.error().message);
  return arg.failed_with(kind);
}

MATCHER_P(HasBody, body, "") {
  *result_listener << (arg ? arg->body : arg.error().message);
  return arg && arg->body == body;
}

TEST(Http, SendsTheRequestAndTakesAnyStatus) {
  TestServer server(sends("HTTP/1.1 404 Not Found\r\nApi-Version: 1.41\r\nContent-Length: 2\r\n\r\nno"));
  const Result<HttpResponse> reply =
      http_request(server.address(),
                   {.method = "POST", .target = "/a?b", .headers = {{"Connection", "Upgrade"}}, .body = "{}"},
                   Deadline(timeout));
  ASSERT_THAT(reply, HasBody("no"));
  EXPECT_EQ(reply->status, 404);
  EXPECT_EQ(reply->headers.at("api-version"), "1.41");
  EXPECT_THAT(
      server.stop(),
      testing::AllOf(testing::StartsWith("POST /a?b HTTP/1.1\r\n"), HasSubstr("connection: Upgrade\r\n"),
                     HasSubstr("Content-Length: 2\r\n"), testing::EndsWith("\r\n\r\n{}")));
}

TEST(Http, ReadsEveryKindOfBodyWholeOrAByteAtATime) {
  for (const std::string& reply :
       {cat(hello), cat(chunked_header, "2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n"),
        cat(chunked_header, "5\r\nhello\r\n0\r\nTrailer: 1\r\n\r\n"), cat(status_ok, "\r\nhello"),
        cat("HTTP/1.1 100 Continue\r\n\r\n", hello)}) {
    EXPECT_THAT(fetch(sends(reply)), HasBody("hello")) << reply;
    EXPECT_THAT(fetch(drips(reply)), HasBody("hello")) << reply;
  }
  EXPECT_THAT(fetch(sends(cat(status_ok, "Content-Length: 5\r\n\r\n")), {.method = "HEAD"}), HasBody(""));
}

TEST(Http, ReadsAnEmptyChunkedBodyAByteAtATime) {
  for (const char* body : {"0\r\n\r\n", "0\r\nTrailer: 1\r\n\r\n"}) {
    EXPECT_THAT(fetch(drips(cat(chunked_header, body))), HasBody("")) << body;
  }
}

TEST(Http, StreamsPastTheLimitUntilToldToStop) {
  for (const auto& script :
       {repeats(chunked_header, "4\r\nabcd\r\n"), repeats(cat(status_ok, "\r\n"), "abcd"),
        repeats("HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\nabcd", "abcd")}) {
    std::string seen;
    const auto take = [&seen](std::string_view piece) { return (seen += piece).size() < 1000; };
    EXPECT_THAT(fetch(script, {.body_limit = 10, .on_body = take}), HasBody(""));
    EXPECT_GE(seen.size(), 1000U);
    EXPECT_THAT(seen, testing::MatchesRegex("(abcd)+a?b?c?"));
  }
}

TEST(Http, ABatchEndsWithItsWindowWithABurstAndWithTheStream) {
  const std::string start = cat(status_ok, "\r\n");
  const auto until = [](std::size_t size) {
    return [size](std::string_view piece) mutable { return (size -= std::min(size, piece.size())) > 0; };
  };
  EXPECT_THAT(fetch(repeats(start, "abcd", 5ms), {.on_body = until(100), .batch_window = 20ms}), HasBody(""));
  EXPECT_THAT(
      fetch(repeats(start, std::string(4000, 'a'), 1ms), {.on_body = until(200'000), .batch_window = 1h}),
      HasBody(""));
  EXPECT_THAT(fetch(drips(hello), {.batch_window = 1h}), HasBody("hello"));
}

TEST(Http, KeepsAnErrorsBodyOutOfTheStream) {
  EXPECT_THAT(
      fetch(sends("HTTP/1.1 410 Gone\r\n\r\nold"), {.on_body = [](std::string_view) { return false; }}),
      HasBody("old"));
}

TEST(Http, BoundsEveryPartOfAnEndlessReply) {
  const std::string filler(1000, 'a');
  for (const auto& script :
       {repeats(cat(status_ok, "\r\n"), filler), repeats(chunked_header, "3e8\r\n" + filler + "\r\n"),
        repeats(status_ok, "A: " + filler + "\r\n"), repeats(cat(chunked_header, "1;"), filler),
        repeats(cat(chunked_header, "0\r\n"), "A: " + filler + "\r\n"),
        sends(cat(status_ok, "Content-Length: 99999999999\r\n\r\n"))}) {
    EXPECT_THAT(fetch(script, {.body_limit = 100000}), FailsWith(ErrorKind::too_large));
  }
}

TEST(Http, OneDeadlineCoversASlowReplyAndAnEndlessOne) {
  const HttpRequest streaming{.on_body = [](std::string_view) { return true; }};
  for (const auto& script : {repeats(status_ok, "a", 10ms), repeats(chunked_header, "1\r\na\r\n"),
                             repeats("", "HTTP/1.1 100 Continue\r\n\r\n")}) {
    EXPECT_THAT(fetch(script, streaming, 100ms), FailsWith(ErrorKind::timeout));
  }
}

TEST(Http, TellsGarbageFromACutReply) {
  for (const std::string& reply :
       {cat("SSH-2.0"), cat("HTTP/1.1 2x0 OK\r\n\r\n"), cat(chunked_header, "zz\r\n"),
        cat(status_ok, "Content-Length: -1\r\n\r\n"), cat("HTTP/1.1 000 OK\r\n\r\n")}) {
    EXPECT_THAT(fetch(sends(reply)), FailsWith(ErrorKind::invalid)) << reply;
  }
  for (const std::string& reply :
       {cat(""), cat(status_ok), cat(hello.substr(0, hello.size() - 1)), cat(chunked_header, "1\r\na\r\n")}) {
    EXPECT_THAT(fetch(sends(reply)), FailsWith(ErrorKind::refused)) << reply;
  }
}

TEST(Http, SaysWhyItCouldNotAsk) {
  EXPECT_THAT(
      http_request({.socket = testing::TempDir() + "no-such.sock"}, {.target = "/"}, Deadline(timeout)),
      FailsWith(ErrorKind::not_found));
  TestServer closed(sends(""));
  closed.stop();
  EXPECT_THAT(http_request(closed.address(), {.target = "/"}, Deadline(timeout)),
              FailsWith(ErrorKind::refused));
  EXPECT_THAT(fetch(sends(hello), {.headers = {{"Authorization", "a\r\nB: c"}}}),
              FailsWith(ErrorKind::local));
}

class Https : public testing::Test {
 protected:
  Result<HttpResponse> fetch_with(const TlsSettings& settings, const std::string& host = "127.0.0.1",
                                  const TestIdentity* demanded = nullptr) const {
    const TestServer server(sends(hello), &identity, demanded);
    return http_request({.host = host, .port = server.address().port, .tls = true, .tls_settings = settings},
                        {.target = "/"}, Deadline(timeout));
  }

  const TestIdentity identity{"DNS:api.invalid,IP:127.0.0.1"};
  const TestIdentity client{"DNS:node.invalid"};
  const std::string ca = identity.certificate_pem();
};

TEST_F(Https, VerifiesTheAuthorityAndTheNameOrAddress) {
  EXPECT_THAT(fetch_with({.ca_pem = ca}), HasBody("hello"));
  EXPECT_THAT(
      fetch_with({.ca_pem = client.certificate_pem() + ca, .server_name = "api.invalid"}, "localhost"),
      HasBody("hello"));
  EXPECT_THAT(fetch_with({.verify = false}, "localhost"), HasBody("hello"));

  EXPECT_THAT(fetch_with({.ca_pem = ca}, "localhost"), FailsWith(ErrorKind::denied));
  EXPECT_THAT(fetch_with({.ca_pem = ca, .server_name = "127.0.0.2"}), FailsWith(ErrorKind::denied));
  EXPECT_THAT(fetch_with({.ca_pem = client.certificate_pem()}), FailsWith(ErrorKind::denied));
  EXPECT_THAT(fetch_with({.ca_pem = "rubbish"}), FailsWith(ErrorKind::local));
}

TEST_F(Https, PresentsTheClientsCertificate) {
  const auto with_key = [&](const TestIdentity& owner) {
    return TlsSettings{.ca_pem = ca, .certificate_pem = client.certificate_pem(), .key_pem = owner.key_pem()};
  };
  EXPECT_THAT(fetch_with(with_key(client), "127.0.0.1", &client), HasBody("hello"));
  EXPECT_THAT(fetch_with(with_key(identity), "127.0.0.1", &client), FailsWith(ErrorKind::local));
  EXPECT_THAT(fetch_with({.ca_pem = ca}, "127.0.0.1", &client), FailsWith(ErrorKind::denied));
}

TEST_F(Https, TheDeadlineCoversTheHandshake) {
  const TestServer silent(sends(""));
  HttpServer address = silent.address();
  address.tls = true;
  address.tls_settings.ca_pem = ca;
  EXPECT_THAT(http_request(address, {.target = "/"}, Deadline(100ms)), FailsWith(ErrorKind::timeout));
}

}  // namespace
}  // namespace watchdog
