// The shared memory and the socket between a program and the simulator. child.py is the other end.
#pragma once

#include <stdint.h>

#include "npusim/host.h"

namespace npusim {

// The channel's own records. child.py has the same numbers.
enum Request : int8_t {
  TEXT = -1,
  END = -2,
  CRASH = -3,
  REFUSE = -4,
  LAUNCH = -5,
  ARGUMENTS = -6,
  ALLOCATE = -7,
  RELEASE = -8,
  HOST_ACCESS = -9,
  CLOCK = -10,
  RETURN = -11,
};

constexpr int64_t BUFFER_WORDS = 1 << 16;
constexpr int64_t NO_SEAT = -1;

// The start of the shared memory. The simulator fills in all but `words` before the program starts.
struct Shared {
  int64_t words[BUFFER_WORDS];  // Records on the way out, and what a reply brings on the way back.
  int64_t gm_offset;
  int64_t gm_span;  // More than the chip has, since tensors lie far apart.
  int64_t silent_seconds;
  Chip chip;
};

// Which core goes on, and the answer that it waits for. With NO_SEAT, the host goes on.
struct Reply {
  int64_t seat;
  int64_t answer;
};

Shared& shared();
uint8_t* shared_byte(int64_t offset);

// Appends a record, which must fit.
void put(int call, int64_t site, const int64_t* fields, int64_t count);
bool fits(int64_t count);
// Hands over all records, and waits. If that is only to make room, no record needs an answer.
Reply exchange(bool to_make_room = false);

// How many records were ever put, and the site of the last that had one.
int64_t records_put();
int64_t last_site();

// An address of code as the program's file has it.
uintptr_t in_program(uintptr_t address);

// From here on, a crash is reported to the simulator, unless the program handles it.
void watch_host();
// Between these two, every crash and a long silence are reported.
void start_watching();
void stop_watching();

}  // namespace npusim
