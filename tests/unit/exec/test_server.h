#pragma once

#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "clients/http/http.h"
#include "host/fd.h"

namespace watchdog {

// A key, and a certificate that it has signed itself.
class TestIdentity {
 public:
  explicit TestIdentity(const char* alternative_names) {
    X509_set_version(certificate(), X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate()), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate()), 3600);
    X509_NAME* name = X509_get_subject_name(certificate());
    X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("test"), -1,
                               -1, 0);
    X509_set_issuer_name(certificate(), name);
    X509_set_pubkey(certificate(), key());
    X509_EXTENSION* names = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, alternative_names);
    X509_add_ext(certificate(), names, -1);
    X509_EXTENSION_free(names);
    X509_sign(certificate(), key(), EVP_sha256());
  }

  X509* certificate() const { return certificate_.get(); }
  EVP_PKEY* key() const { return key_.get(); }
  std::string certificate_pem() const {
    return written([this](BIO* out) { PEM_write_bio_X509(out, certificate()); });
  }
  std::string key_pem() const {
    return written(
        [this](BIO* out) { PEM_write_bio_PrivateKey(out, key(), nullptr, nullptr, 0, nullptr, nullptr); });
  }

 private:
  static std::string written(const std::function<void(BIO*)>& write) {
    const std::shared_ptr<BIO> out(BIO_new(BIO_s_mem()), BIO_free);
    write(out.get());
    std::string text(BIO_ctrl_pending(out.get()), '\0');
    BIO_read(out.get(), text.data(), static_cast<int>(text.size()));
    return text;
  }

  std::shared_ptr<EVP_PKEY> key_{EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free};
  std::shared_ptr<X509> certificate_{X509_new(), X509_free};
};

// Takes one connection on loopback, reads the request's header, and then follows a script.
class TestServer {
 public:
  using Send = std::function<bool(std::string_view)>;  // False once the client has left.
  using Script = std::function<void(const Send&)>;

  // With an `identity` it speaks TLS, and with a `client` it demands that certificate.
  explicit TestServer(Script script, const TestIdentity* identity = nullptr,
                      const TestIdentity* client = nullptr)
      : tls_(identity != nullptr) {
    std::signal(SIGPIPE, SIG_IGN);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener_.get(), generic, size) < 0 || listen(listener_.get(), 1) < 0 ||
        getsockname(listener_.get(), generic, &size) < 0) {
      throw std::runtime_error("cannot listen on loopback");
    }
    port_ = ntohs(address.sin_port);
    thread_ = std::thread(
        [this, script = std::move(script), identity, client] { serve(script, identity, client); });
  }
  ~TestServer() { stop(); }

  HttpServer address() const { return {.host = "127.0.0.1", .port = port_, .tls = tls_}; }
  // What the client sent. It ends the server.
  const std::string& stop() {
    shutdown(listener_.get(), SHUT_RDWR);
    if (thread_.joinable()) thread_.join();
    return request_;
  }

 private:
  void serve(const Script& script, const TestIdentity* identity, const TestIdentity* client) {
    const Fd peer(accept(listener_.get(), nullptr, nullptr));
    if (!peer) return;
    BIO* chain = BIO_new_socket(peer.get(), BIO_NOCLOSE);
    if (identity != nullptr) {
      const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
      SSL_CTX_use_certificate(context.get(), identity->certificate());
      SSL_CTX_use_PrivateKey(context.get(), identity->key());
      if (client != nullptr) {
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), client->certificate());
        SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
      }
      chain = BIO_push(BIO_new_ssl(context.get(), 0), chain);
    }
    const std::shared_ptr<BIO> owner(chain, BIO_free_all);

    std::array<char, 4096> buffer{};
    std::size_t size = 0;
    while (request_.find("\r\n\r\n") == std::string::npos &&
           BIO_read_ex(chain, buffer.data(), buffer.size(), &size) == 1) {
      request_.append(buffer.data(), size);
    }
    script([&](std::string_view data) { return BIO_write_ex(chain, data.data(), data.size(), &size) == 1; });
    // Closing over unread bytes would reset the connection, and could lose what was sent.
    shutdown(peer.get(), SHUT_WR);
    while (recv(peer.get(), buffer.data(), buffer.size(), 0) > 0) continue;
  }

  bool tls_;
  int port_ = 0;
  Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string request_;
  std::thread thread_;
};

}  // namespace watchdog
