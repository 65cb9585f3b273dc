#include "clients/kubernetes/formats.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <ctime>
#include <memory>

#include "base/text.h"

namespace watchdog::kubernetes {
namespace {

// Returns what follows the part that matched.
std::optional<std::string> read_time(std::string_view text, const char* format, WallTime& time) {
  const std::string terminated(text);
  std::tm parts{};
  const char* rest = strptime(terminated.c_str(), format, &parts);
  if (rest == nullptr) return std::nullopt;
  time = WallTime{std::chrono::seconds{timegm(&parts)}};
  return rest;
}

WallTime time_of(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return WallTime{std::chrono::seconds{timegm(&parts)}};
}

bool is_in_ipv4_network(const std::string& host, std::string_view cidr) {
  const std::vector<std::string_view> parts = split(cidr, "/");
  const std::int64_t bits = parts.size() == 2 ? parse_integer(parts[1]).value_or(-1) : -1;
  in_addr address{};
  in_addr network{};
  if (bits < 0 || bits > 32 || inet_pton(AF_INET, host.c_str(), &address) != 1 ||
      inet_pton(AF_INET, std::string(parts[0]).c_str(), &network) != 1)
    return false;
  return std::uint64_t{ntohl(address.s_addr ^ network.s_addr)} >> (32 - bits) == 0;
}

}  // namespace

std::optional<WallTime> parse_timestamp(std::string_view text) {
  WallTime time;
  const auto rest = read_time(lower_case(trim(text)), "%Y-%m-%dt%H:%M:%S", time);
  if (!rest) return std::nullopt;
  std::string_view zone = *rest;
  if (zone.starts_with('.'))
    zone.remove_prefix(std::min(zone.size(), zone.find_first_not_of("0123456789", 1)));
  if (zone == "z") return time;
  if (zone.size() != 6 || (zone[0] != '+' && zone[0] != '-') || zone[3] != ':') return std::nullopt;
  const auto hours = parse_integer(zone.substr(1, 2));
  const auto minutes = parse_integer(zone.substr(4, 2));
  if (!hours || !minutes) return std::nullopt;
  const Duration offset = *hours * 1h + *minutes * 1min;
  return zone[0] == '+' ? time - offset : time + offset;
}

std::optional<WallTime> parse_http_date(std::string_view text) {
  WallTime time;
  if (!read_time(text, "%a, %d %b %Y %H:%M:%S GMT", time)) return std::nullopt;
  return time;
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string digits;
  for (const std::string_view part : split(text, " \t\r\n")) digits += part;
  while (digits.size() % 4 != 0) digits += '=';
  const std::size_t padding = digits.size() - (digits.find_last_not_of('=') + 1);
  std::string bytes(digits.size() / 4 * 3, '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()), static_cast<int>(digits.size()));
  if (size < 0 || padding > 2) return std::nullopt;
  bytes.resize(bytes.size() - padding);
  return bytes;
}

std::string encode_base64(std::string_view bytes) {
  std::string digits((bytes.size() + 2) / 3 * 4 + 1, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(digits.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  digits.pop_back();
  return digits;
}

std::string escape_url(std::string_view text) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isalnum(byte) != 0 || letter == '-' || letter == '.' || letter == '_') {
      escaped += letter;
    } else {
      escaped += {'%', hex[byte / 16U], hex[byte % 16U]};
    }
  }
  return escaped;
}

bool bypasses_proxy(std::string_view host, int port, std::string_view no_proxy) {
  const std::string name = lower_case(host);
  const std::string entries = cat("localhost,127.0.0.0/8,::1,", lower_case(no_proxy));
  return std::ranges::any_of(split(entries, ", "), [&](std::string_view entry) {
    if (entry == "*" || entry == name || entry == cat(name, ':', port)) return true;
    if (entry.starts_with("*.")) entry.remove_prefix(1);
    return name.ends_with(cat(entry.starts_with('.') ? "" : ".", entry)) || is_in_ipv4_network(name, entry);
  });
}

std::optional<Certificate> parse_certificate(std::string_view pem) {
  if (pem.empty()) return {};
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  if (!input) return {};
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr), X509_free);
  ERR_clear_error();
  if (!certificate) return {};
  std::array<char, 512> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(certificate.get()), NID_commonName, name.data(),
                            static_cast<int>(name.size()));
  return Certificate{name.data(), time_of(X509_get0_notBefore(certificate.get())),
                     time_of(X509_get0_notAfter(certificate.get()))};
}

}  // namespace watchdog::kubernetes
