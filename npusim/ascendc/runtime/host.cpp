// The host's requests.
#include <string.h>
#include <unistd.h>

#include "cores.h"
#include "npusim/entry.h"
#include "wire.h"

namespace npusim {
namespace {

const int64_t* arguments;

void* gm_pointer(int64_t address) {
  return address == NO_ADDRESS ? nullptr : shared_byte(shared().gm_offset + address);
}

template <class... Fields>
int64_t request(Request what, Site site, Fields... fields) {
  const DeviceLock lock;
  return ask(what, site, fields...);
}

}  // namespace

const Chip& chip() { return shared().chip; }

void* allocate(size_t bytes, bool mapped, Site site) {
  return gm_pointer(request(ALLOCATE, site, bytes, mapped));
}

bool release(void* pointer, Site site) {
  return request(RELEASE, site, address(Memory::GM, pointer)) != 0;
}

void host_access(const void* pointer, size_t bytes, bool writes, Site site) {
  const int64_t start = address(Memory::GM, pointer);
  if (start != NO_ADDRESS) request(HOST_ACCESS, site, start, bytes, writes);
}

int64_t clock_cycles() { return request(CLOCK, {nullptr, 0}); }

void refuse(Site site, const char* message) {
  const DeviceLock lock;
  ask(REFUSE, site, text(message));
  _exit(2);
}

void receive_arguments() {
  const int64_t words = request(ARGUMENTS, {nullptr, 0}, reinterpret_cast<int64_t>(gm_pointer(0)));
  arguments = static_cast<int64_t*>(memcpy(new int64_t[words], shared().words, words * 8));
  set_blocks(0, {nullptr, 0});  // The simulator knows how many.
}

const void* next_argument(size_t bytes) {
  const int64_t* first = arguments;
  arguments += (bytes + 7) / 8;
  return first;
}

void* next_pointer() { return gm_pointer(*arguments++); }

}  // namespace npusim
