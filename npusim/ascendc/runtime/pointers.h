// Notices a kernel's own accesses to UB through raw pointers, by protecting its pages.
//
// Only the first read and the first write after a call are seen. For those the scalar unit waits
// for the work before them, as the vendor's compiler makes it.
#pragma once

#include <stdint.h>

#include "npusim/channel.h"

namespace npusim {

// Addresses in UB, or NO_ADDRESS. `site` is where the kernel last took a pointer.
struct Noticed {
  Site site = {nullptr, 0};
  int64_t read = NO_ADDRESS;
  int64_t written = NO_ADDRESS;
};

// What the running core has done since this was last asked. It may `watch_again` from here on.
Noticed take_noticed(bool watch_again);
// Whether a fault was such an access, which can now be made again.
bool notice_fault(const void* at);

}  // namespace npusim
