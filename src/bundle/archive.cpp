#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/text.h"
#include "bundle/bundle.h"

namespace watchdog::bundle {
namespace {

la_ssize_t append_block(archive*, void* bytes, const void* block, std::size_t size) {
  static_cast<std::string*>(bytes)->append(static_cast<const char*>(block), size);
  return static_cast<la_ssize_t>(size);
}

bool add_entry(archive* writer, const std::string& path, mode_t mode, std::string_view text, WallTime time) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                            archive_entry_free);
  if (!entry) return false;
  archive_entry_set_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), mode);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(text.size()));
  archive_entry_set_mtime(entry.get(), time.time_since_epoch() / 1s, 0);
  return archive_write_header(writer, entry.get()) == ARCHIVE_OK &&
         archive_write_data(writer, text.data(), text.size()) == static_cast<la_ssize_t>(text.size());
}

}  // namespace

Result<std::string> pack(const std::string& folder, const std::vector<Part>& parts, WallTime time) {
  std::string bytes;
  const std::unique_ptr<archive, decltype(&archive_write_free)> owner(archive_write_new(),
                                                                      archive_write_free);
  archive* writer = owner.get();
  if (writer == nullptr) return Error{ErrorKind::local, "cannot pack the archive: out of memory"};

  // Asking for one format and one filter by function, not by name, keeps the others out of the binary.
  bool ok = archive_write_set_format_gnutar(writer) == ARCHIVE_OK &&
            archive_write_add_filter_gzip(writer) == ARCHIVE_OK &&
            archive_write_set_bytes_in_last_block(writer, 1) == ARCHIVE_OK &&
            archive_write_open(writer, &bytes, nullptr, append_block, nullptr) == ARCHIVE_OK &&
            add_entry(writer, folder, AE_IFDIR | 0700, "", time);
  for (const Part& part : parts) {
    ok = ok && add_entry(writer, cat(folder, "/", part.name), AE_IFREG | 0600, part.text, time);
  }
  if (ok && archive_write_close(writer) == ARCHIVE_OK) return bytes;
  const char* cause = archive_error_string(writer);
  return Error{ErrorKind::local,
               cat("cannot pack the archive: ", cause != nullptr ? cause : "out of memory")};
}

}  // namespace watchdog::bundle
