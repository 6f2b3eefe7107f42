#pragma once

#include <stddef.h>
#include <stdint.h>

#include "npusim/channel.h"

namespace npusim {

// The host's threads take turns at the device.
struct DeviceLock {
  DeviceLock();
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;
  ~DeviceLock();
};

// Hands over the records. Other cores may run before this returns.
int64_t wait_for_answer(bool to_make_room = false);

// Only for a kernel to ask.
bool on_cores_stack(const void* start, size_t bytes);

}  // namespace npusim
