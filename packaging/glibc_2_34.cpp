// One build has to run on glibc 2.34. Static libraries made for a newer glibc call the functions
// below, which 2.34 lacks, so the program brings its own. check-portable proves that it needs no more.

#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <span>

#if __GLIBC_PREREQ(2, 36)

extern "C" void arc4random_buf(void* buffer, size_t size) noexcept {
  std::span rest{static_cast<char*>(buffer), size};
  while (!rest.empty()) {
    const ssize_t count = getrandom(rest.data(), rest.size(), 0);
    if (count < 0 && errno != EINTR) std::abort();  // As in glibc: the caller cannot be told.
    if (count > 0) rest = rest.subspan(static_cast<size_t>(count));
  }
}

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}

#endif

#if __GLIBC_PREREQ(2, 35) && !DLFO_STRUCT_HAS_EH_DBASE && !DLFO_STRUCT_HAS_EH_COUNT

namespace {

struct Search {
  uintptr_t address = 0;
  void* unwind_table = nullptr;
};

int search_object(dl_phdr_info* object, size_t /*size*/, void* data) {
  auto& search = *static_cast<Search*>(data);
  bool holds_address = false;
  void* unwind_table = nullptr;
  for (const auto& segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) holds_address = true;
    if (segment.p_type == DLFO_EH_SEGMENT_TYPE) unwind_table = reinterpret_cast<void*>(start);
  }
  if (holds_address) search.unwind_table = unwind_table;
  return holds_address ? 1 : 0;
}

}  // namespace

// The only caller is libgcc's unwinder, which reads just dlfo_eh_frame.
extern "C" int _dl_find_object(void* address, dl_find_object* result) noexcept {
  Search search{.address = reinterpret_cast<uintptr_t>(address)};
  if (dl_iterate_phdr(search_object, &search) == 0) return -1;
  *result = {};
  result->dlfo_eh_frame = search.unwind_table;
  return 0;
}

#endif
