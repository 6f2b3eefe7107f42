// The calls that led to a record. stacks.py turns their addresses into lines.
#pragma once

#include <stdint.h>

#include "npusim/channel.h"

namespace npusim {

struct Stack;

// The running core's calls, or null outside a kernel and once there are too many. It puts no
// record.
Stack* current_stack(Site site);

// As `site_number`, but its text has the return addresses after the file's name.
int64_t site_number(Site site, Stack* stack);

}  // namespace npusim
