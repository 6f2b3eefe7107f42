#include "pointers.h"

#include <sys/mman.h>

namespace npusim {
namespace {

constexpr int OPEN = PROT_READ | PROT_WRITE;

bool any_taken;  // Spares other kernels the search for their watch.

struct Watch {
  Noticed noticed;
  int allowed = OPEN;

  Watch() = default;
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { allow(OPEN); }

  void allow(int accesses) {
    if (accesses == allowed) return;
    allowed = accesses;
    mprotect(pointer(Memory::UB, 0), core().bytes[static_cast<int>(Memory::UB)], accesses);
  }
};

}  // namespace

uint8_t* raw_pointer(Memory memory, int64_t address, Site site) {
  if (memory == Memory::UB) {
    any_taken = true;
    auto& watch = per_core<Watch>();
    watch.noticed.site = site;
    if (watch.noticed.read == NO_ADDRESS && watch.noticed.written == NO_ADDRESS &&
        core().printing == 0) {
      watch.allow(PROT_NONE);
    }
  }
  return pointer(memory, address);
}

uint8_t* unwatched_pointer(Memory memory, int64_t address) {
  if (any_taken && memory != Memory::GM) per_core<Watch>().allow(OPEN);
  return pointer(memory, address);
}

Printing::Printing() {
  if (!in_kernel()) return;
  ++core().printing;
  if (!any_taken) return;
  allowed_ = per_core<Watch>().allowed;
  per_core<Watch>().allow(OPEN);
}

Printing::~Printing() {
  if (!in_kernel()) return;
  --core().printing;
  if (any_taken) per_core<Watch>().allow(allowed_);
}

Noticed take_noticed(bool watch_again) {
  if (!any_taken || !in_kernel()) return {};
  auto& watch = per_core<Watch>();
  const Noticed noticed = watch.noticed;
  watch.noticed = {noticed.site};
  if (watch_again && noticed.site.file != nullptr) watch.allow(PROT_NONE);
  return noticed;
}

bool notice_fault(const void* at) {
  const int64_t place = any_taken && in_kernel() ? address(Memory::UB, at) : NO_ADDRESS;
  if (place == NO_ADDRESS) return false;
  auto& watch = per_core<Watch>();
  if (watch.allowed == OPEN) return false;
  if (watch.allowed == PROT_NONE) {
    watch.noticed.read = place;
    watch.allow(PROT_READ);
    return true;
  }
  // A write faults twice.
  if (watch.noticed.read == place) watch.noticed.read = NO_ADDRESS;
  watch.noticed.written = place;
  watch.allow(OPEN);
  return true;
}

}  // namespace npusim
