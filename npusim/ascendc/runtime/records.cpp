// Turns calls, strings and scalar accesses into records.
#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "wire.h"

namespace npusim {
namespace {

constexpr size_t LONGEST_TEXT = 1 << 16;
constexpr int TEXT_BUCKETS = 1024;
constexpr int MOST_RUNS = 32;

struct Text {
  const char* string;
  int64_t number;
  Text* next;
};

// Scalar accesses from one site at a constant stride.
struct Run {
  int call;
  Site site;
  Memory memory;
  bool writes;
  bool reads_written;  // It has read where an open run wrote.
  int64_t tag, first, last, stride, count;

  bool spans(int64_t address) const {
    return stride < 0 ? last <= address && address <= first : first <= address && address <= last;
  }
};

Text* texts[TEXT_BUCKETS];
int64_t text_count;
Run runs[MOST_RUNS];
int run_count;
bool unsettled;

void put_or_wait(int call, int64_t site, const int64_t* fields, int64_t count) {
  if (!fits(count)) wait_for_answer();
  put(call, site, fields, count);
}

// A loop's runs overlap in time. Reads go first, unless they may have read what the loop wrote.
void close_runs() {
  if (run_count == 0) return;
  // Other cores may run while the buffer is emptied, and they use `runs` too.
  Run closed[MOST_RUNS];
  const int count = run_count;
  memcpy(closed, runs, count * sizeof(Run));
  run_count = 0;
  for (int turn = 0; turn < 3; ++turn) {
    for (const Run* run = closed; run < closed + count; ++run) {
      if (turn != (run->writes ? 1 : 2 * static_cast<int>(run->reads_written))) continue;
      const int64_t fields[] = {static_cast<int64_t>(run->memory),
                                run->writes,
                                run->tag,
                                run->first,
                                run->stride,
                                run->count};
      put_or_wait(run->call, site_number(run->site), fields, sizeof fields / sizeof *fields);
    }
  }
}

Run& run_for(int call, Site site, Memory memory, bool writes, int64_t tag, int64_t address) {
  for (Run* run = runs; run < runs + run_count; ++run) {
    if (run->site.line == site.line && run->site.file == site.file && run->call == call &&
        run->memory == memory && run->writes == writes && run->tag == tag &&
        (run->count == 1 || address == run->last + run->stride)) {
      run->stride = address - run->last;
      return *run;
    }
  }
  if (run_count == MOST_RUNS) close_runs();
  return runs[run_count++] = {call, site, memory, writes, false, tag, address, address, 0, 0};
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
  if (!fits(count)) wait_for_answer();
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
  close_runs();
  put_or_wait(call, site_number(site), fields, count);
  unsettled = unsettled || touches_memory;
}

int64_t hand_over() {
  close_runs();
  const int64_t answer = wait_for_answer();
  unsettled = false;
  return answer;
}

void settle() {
  if (unsettled) hand_over();
}

void* access(int call, Site site, Memory memory, bool writes, int64_t tag, int64_t address) {
  settle();
  Run& run = run_for(call, site, memory, writes, tag, address);
  run.last = address;
  ++run.count;
  for (const Run* other = runs; !writes && !run.reads_written && other < runs + run_count;
       ++other) {
    run.reads_written = other->writes && other->memory == memory && other->spans(address);
  }
  return pointer(memory, address);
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
