#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>

#include "base/text.h"
#include "clients/http/stream.h"

namespace watchdog {
namespace {

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};
template <class T, auto release>
using Owned = std::unique_ptr<T, Releaser<release>>;
using Session = Owned<SSL, SSL_free>;
using Certificate = Owned<X509, X509_free>;

Error openssl_error(ErrorKind kind, std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return {kind, reason == nullptr ? std::string(what) : cat(what, ": ", reason)};
}

Owned<BIO, BIO_free> reader_of(const std::string& text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// OpenSSL would otherwise ask on the terminal.
int no_password(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;
}

std::vector<Certificate> read_certificates(const std::string& pem) {
  std::vector<Certificate> certificates;
  const auto reader = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr)) {
    certificates.emplace_back(next);
  }
  if (!certificates.empty()) ERR_clear_error();  // The end of the text counts as an error.
  return certificates;
}

bool trust(SSL_CTX* context, const std::string& ca_pem) {
  if (ca_pem.empty()) return SSL_CTX_set_default_verify_paths(context) == 1;
  const std::vector<Certificate> authorities = read_certificates(ca_pem);
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  // As in Go, whatever is listed is trusted, even if it is not a root.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const Certificate& authority : authorities) X509_STORE_add_cert(store, authority.get());
  return !authorities.empty();
}

bool identify(SSL_CTX* context, const TlsSettings& settings) {
  const std::vector<Certificate> chain = read_certificates(settings.certificate_pem);
  if (chain.empty() || SSL_CTX_use_certificate(context, chain[0].get()) != 1) return false;
  for (std::size_t i = 1; i < chain.size(); ++i) {
    if (SSL_CTX_add1_chain_cert(context, chain[i].get()) != 1) return false;
  }
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(reader_of(settings.key_pem).get(), nullptr, no_password, nullptr));
  return key && SSL_CTX_use_PrivateKey(context, key.get()) == 1 && SSL_CTX_check_private_key(context) == 1;
}

bool expect_name(SSL* session, const std::string& name) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name.c_str()) == 1) return true;
  SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return !name.empty() && SSL_set1_host(session, name.c_str()) == 1 &&
         SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                  const_cast<char*>(name.c_str())) == 1;
}

Result<Session> make_session(const TlsSettings& settings, const std::string& name) {
  ERR_clear_error();
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  if (!context) return openssl_error(ErrorKind::local, "cannot set up TLS");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  if (settings.verify) {
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    if (!trust(context.get(), settings.ca_pem)) {
      return openssl_error(ErrorKind::local, "cannot read the certificate authority");
    }
  }
  if (!settings.certificate_pem.empty() && !identify(context.get(), settings)) {
    return openssl_error(ErrorKind::local, "cannot use the client certificate and key");
  }
  Session session(SSL_new(context.get()));
  if (!session) return openssl_error(ErrorKind::local, "cannot set up TLS");
  SSL_set_bio(session.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (SSL_get_rbio(session.get()) == nullptr || SSL_get_wbio(session.get()) == nullptr ||
      !expect_name(session.get(), name)) {
    return openssl_error(ErrorKind::local, cat("cannot set up TLS for \"", name, "\""));
  }
  return session;
}

// OpenSSL sees only memory, so that the socket alone waits, under the deadline and without SIGPIPE.
class TlsStream final : public Stream {
 public:
  TlsStream(std::unique_ptr<Stream> socket, Session session)
      : socket_(std::move(socket)), session_(std::move(session)) {}

  Result<Done> shake_hands(Deadline deadline) {
    return require_open(drive([this] { return SSL_connect(session_.get()); }, deadline));
  }

  Result<Done> send(std::string_view data, Deadline deadline) override {
    std::size_t sent = 0;
    return require_open(
        drive([&] { return SSL_write_ex(session_.get(), data.data(), data.size(), &sent); }, deadline));
  }

  Result<std::string> receive(Deadline deadline) override {
    std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> buffer;
    std::size_t size = 0;
    const Result<bool> open =
        drive([&] { return SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &size); }, deadline);
    if (!open) return open.error();
    return std::string(buffer.data(), size);
  }

 private:
  static Result<Done> require_open(const Result<bool>& open) {
    if (!open) return open.error();
    if (!*open) return Error{ErrorKind::refused, "TLS: the server closed the connection"};
    return Done{};
  }

  // Repeats `operation` until it has had the bytes that it needs. False if the server closed first.
  Result<bool> drive(const std::function<int()>& operation, Deadline deadline) {
    for (;;) {
      ERR_clear_error();
      const int state = SSL_get_error(session_.get(), operation());
      const Result<Done> flushed = flush(deadline);
      if (state == SSL_ERROR_ZERO_RETURN) return false;
      if (state != SSL_ERROR_NONE && state != SSL_ERROR_WANT_READ) return failure();
      if (!flushed) return flushed.error();
      if (state == SSL_ERROR_NONE) return true;

      const Result<std::string> bytes = socket_->receive(deadline);
      if (!bytes) return bytes.error();
      if (bytes->empty()) return false;
      if (BIO_write(SSL_get_rbio(session_.get()), bytes->data(), static_cast<int>(bytes->size())) <= 0) {
        return openssl_error(ErrorKind::local, "TLS");
      }
    }
  }

  Result<Done> flush(Deadline deadline) {
    BIO* outgoing = SSL_get_wbio(session_.get());
    std::string bytes(BIO_ctrl_pending(outgoing), '\0');
    if (bytes.empty()) return Done{};
    BIO_read(outgoing, bytes.data(), static_cast<int>(bytes.size()));
    return socket_->send(bytes, deadline);
  }

  Error failure() const {
    const int reason = ERR_GET_REASON(ERR_peek_error());
    if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
      return {ErrorKind::denied, cat("the server's certificate is not trusted: ",
                                     X509_verify_cert_error_string(SSL_get_verify_result(session_.get())))};
    }
    const bool alert = reason >= SSL_AD_REASON_OFFSET && reason < SSL_AD_REASON_OFFSET + 256;
    return alert ? openssl_error(ErrorKind::denied, "the server rejected our TLS connection")
                 : openssl_error(ErrorKind::invalid, "the reply is not valid TLS");
  }

  std::unique_ptr<Stream> socket_;
  Session session_;
};

}  // namespace

Result<std::unique_ptr<Stream>> start_tls(std::unique_ptr<Stream> socket, const TlsSettings& settings,
                                          const std::string& host, Deadline deadline) {
  Result<Session> session =
      make_session(settings, settings.server_name.empty() ? host : settings.server_name);
  if (!session) return session.error();
  auto stream = std::make_unique<TlsStream>(std::move(socket), std::move(*session));
  if (const Result<Done> shaken = stream->shake_hands(deadline); !shaken) return shaken.error();
  return std::unique_ptr<Stream>(std::move(stream));
}

}  // namespace watchdog
