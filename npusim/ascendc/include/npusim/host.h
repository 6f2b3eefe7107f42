// What host code asks of the simulator. acl.h and its like are written in these terms.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "npusim/launch.h"

namespace npusim {

// In the order of `figures` in child.py.
struct Chip {
  int64_t architecture, vector_cores, cube_cores, coupled, clock_khz, l2_bytes;
  int64_t bytes[MEMORIES], reported_bytes[MEMORIES];
  char name[64];
};

const Chip& chip();

// Null if main memory is full. The host may use `mapped` memory without `host_access`.
void* allocate(size_t bytes, bool mapped, Site site);
// False for a pointer that `allocate` did not give, or that was released already.
bool release(void* pointer, Site site);
// Tells the simulator that the host copies to or from these bytes, if they lie in GM.
void host_access(const void* pointer, size_t bytes, bool writes, Site site);
int64_t clock_cycles();

}  // namespace npusim
