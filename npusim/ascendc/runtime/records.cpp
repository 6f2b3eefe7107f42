// Turns calls, strings and scalar accesses into records.
#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "pointers.h"
#include "stacks.h"
#include "wire.h"

namespace npusim {
namespace {

constexpr size_t LONGEST_TEXT = 1 << 16;
constexpr int TEXT_BUCKETS = 1024;
constexpr int MOST_RUNS = 32;
constexpr int64_t LEAST_ROOM = 64;
constexpr int64_t BYTE_ANYWHERE_IN_UB =
    ANYWHERE_IN_UB * 256 + 1;  // A tag, as tensors.h makes them.

// A loop's runs overlap in time. Reads go first, unless they may have read what the loop wrote.
enum class Turn : uint8_t { READ, WRITE, READ_AFTER_WRITE };

struct Text {
  const char* string;
  int64_t number;
  Text* next;
};

// The scalar accesses from one site since the last call.
struct Run {
  int call;
  Site site;
  Stack* stack;  // Of the first.
  Memory memory;
  Turn turn;
  int64_t tag, lowest, highest, accesses;
  int64_t* addresses;
  int64_t kept, room;

  void sort_without_repeats() {
    qsort(addresses, kept, sizeof *addresses, [](const void* a, const void* b) {
      const int64_t gap = *static_cast<const int64_t*>(a) - *static_cast<const int64_t*>(b);
      return static_cast<int>(gap > 0) - static_cast<int>(gap < 0);
    });
    int64_t distinct = 0;
    for (int64_t at = 0; at < kept; ++at) {
      if (at == 0 || addresses[at] != addresses[at - 1]) addresses[distinct++] = addresses[at];
    }
    kept = distinct;
  }

  void add(int64_t address) {
    if (kept == room) {
      if (kept > 0) sort_without_repeats();
      room = 4 * kept + LEAST_ROOM;
      void* larger = realloc(addresses, room * sizeof *addresses);
      if (larger == nullptr) abort();
      addresses = static_cast<int64_t*>(larger);
    }
    addresses[kept++] = address;
    lowest = address < lowest ? address : lowest;
    highest = address > highest ? address : highest;
    ++accesses;
  }
};

Text* texts[TEXT_BUCKETS];
int64_t text_count;
Run runs[MOST_RUNS];
int run_count;
bool unsettled;

void put_or_wait(int call, int64_t site, const int64_t* fields, int64_t count) {
  if (!fits(count)) wait_for_answer(true);
  put(call, site, fields, count);
}

void put_strided(const Run& run, int64_t first, int64_t stride, int64_t count) {
  const int64_t writes = run.turn == Turn::WRITE ? 1 : 0;
  const int64_t fields[] = {
      static_cast<int64_t>(run.memory), writes, run.tag, first, stride, count};
  put_or_wait(run.call, site_number(run.site, run.stack), fields, sizeof fields / sizeof *fields);
}

// Each address once, in stretches of one stride. Repeats only take time, so they go to the first.
void put_run(Run& run) {
  run.sort_without_repeats();
  const int64_t* end = run.addresses + run.kept;
  for (const int64_t* at = run.addresses; at < end;) {
    const int64_t stride = at + 1 < end ? at[1] - at[0] : 0;
    int64_t count = 1;
    while (at + count < end && at[count] - at[count - 1] == stride) ++count;
    // Any two addresses have a stride, but each new stride is a new instruction to prepare.
    if (count == 2) count = 1;
    put_strided(run, *at, stride, count);
    at += count;
  }
  if (run.accesses > run.kept) put_strided(run, run.lowest, 0, run.accesses - run.kept);
  free(run.addresses);
}

void close_runs() {
  if (run_count == 0) return;
  // Other cores may run while the buffer is emptied, and they use `runs` too.
  Run closed[MOST_RUNS];
  const int count = run_count;
  memcpy(closed, runs, count * sizeof(Run));
  run_count = 0;
  const Turn turns[] = {Turn::READ, Turn::WRITE, Turn::READ_AFTER_WRITE};
  for (const Turn turn : turns) {
    for (Run* run = closed; run < closed + count; ++run) {
      if (run->turn == turn) put_run(*run);
    }
  }
}

Turn turn_of_read(Memory memory, int64_t address) {
  for (const Run* run = runs; run < runs + run_count; ++run) {
    const bool spans = run->memory == memory && run->lowest <= address && address <= run->highest;
    if (spans && run->turn == Turn::WRITE) return Turn::READ_AFTER_WRITE;
  }
  return Turn::READ;
}

Run& run_for(int call, Site site, Memory memory, Turn turn, int64_t tag, int64_t address) {
  for (Run* run = runs; run < runs + run_count; ++run) {
    if (run->site.line == site.line && run->site.file == site.file && run->call == call &&
        run->memory == memory && run->turn == turn && run->tag == tag) {
      return *run;
    }
  }
  if (run_count == MOST_RUNS) close_runs();
  return runs[run_count++] = {call,    site,    nullptr, memory,  turn, tag,
                              address, address, 0,       nullptr, 0,    0};
}

// Its size is not known, so each counts as an access to one byte.
void add_noticed(const Noticed& noticed) {
  const auto add = [&](Turn turn, int64_t address) {
    if (address == NO_ADDRESS) return;
    const auto call = static_cast<int>(text("element"));
    run_for(call, noticed.site, Memory::UB, turn, BYTE_ANYWHERE_IN_UB, address).add(address);
  };
  add(Turn::READ, noticed.read);
  add(Turn::WRITE, noticed.written);
}

}  // namespace

int64_t text(const char* string) {
  const size_t length = strnlen(string, LONGEST_TEXT);
  uint32_t hash = 0;
  for (size_t at = 0; at < length; ++at) hash = 31 * hash + static_cast<uint8_t>(string[at]);
  Text*& bucket = texts[hash % TEXT_BUCKETS];
  for (const Text* each = bucket; each != nullptr; each = each->next) {
    if (strncmp(each->string, string, LONGEST_TEXT) == 0) return each->number;
  }
  const auto count = static_cast<int64_t>(length / sizeof(int64_t) + 1);
  if (!fits(count)) wait_for_answer(true);
  auto* words = static_cast<int64_t*>(calloc(count, sizeof(int64_t)));
  bucket = new Text{static_cast<char*>(memcpy(words, string, length)), text_count++, bucket};
  put(TEXT, 0, words, count);
  return bucket->number;
}

int64_t site_number(Site site) {
  static const char* last_file;
  static int64_t last_number;
  if (site.file == nullptr) return 0;
  if (site.file != last_file) {
    last_number = text(site.file);
    last_file = site.file;
  }
  return (last_number + 1) << 32 | site.line;
}

void append(int call, Site site, const int64_t* fields, int count, bool touches_memory) {
  if (call >= 0 && !in_kernel()) refuse(site, "host code makes a call that only a kernel can make");
  add_noticed(take_noticed(touches_memory));
  close_runs();
  put_or_wait(call, site_number(site, current_stack(site)), fields, count);
  unsettled = unsettled || touches_memory;
}

int64_t hand_over() {
  close_runs();
  const int64_t answer = wait_for_answer();
  unsettled = false;
  return answer;
}

int64_t hand_back(Site site) {
  append(RETURN, site, nullptr, 0, false);
  return hand_over();
}

void settle() {
  if (unsettled) hand_over();
}

void* access(int call, Site site, Memory memory, bool writes, int64_t tag, int64_t address) {
  settle();
  if (!writes && core().printing != 0) return pointer(memory, address);
  const Turn turn = writes ? Turn::WRITE : turn_of_read(memory, address);
  Run& run = run_for(call, site, memory, turn, tag, address);
  if (run.accesses == 0) run.stack = current_stack(site);
  run.add(address);
  return unwatched_pointer(memory, address);
}

int64_t address(Memory memory, const volatile void* pointer) {
  const auto index = static_cast<int>(memory);
  const bool global = memory == Memory::GM;
  const uint8_t* start = global ? shared_byte(shared().gm_offset) : core().memory[index];
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(start);
  const int64_t bytes = global ? shared().gm_span : core().bytes[index];
  return offset <= static_cast<uintptr_t>(bytes) ? static_cast<int64_t>(offset) : NO_ADDRESS;
}

}  // namespace npusim
