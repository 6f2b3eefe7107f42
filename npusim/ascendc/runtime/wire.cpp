#include "wire.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

// In an executable that CMake built: the command that runs it on the simulator.
extern "C" __attribute__((weak)) const char* const npusim_command[];

namespace npusim {
namespace {

constexpr const char* CHANNEL = "NPUSIM_CHANNEL";
constexpr int HEADER_WORDS = 3;  // The call, the site and the number of fields.
constexpr int SPARE_WORDS = 64;  // For the report of a crash.

Shared* memory;
int simulator;
int64_t used_words;
volatile int64_t put_count;
int64_t latest_site;

[[noreturn]] void give_up(const char* what) {
  perror(what);
  _exit(2);
}

// Replaces this process with the simulator, which starts the program again as its child.
[[noreturn]] void start_simulator(int argc, char** argv) {
  int words = 0;
  while (npusim_command[words] != nullptr) ++words;
  auto** command = static_cast<const char**>(calloc(words + argc + 2, sizeof(char*)));
  for (int at = 0; at < words; ++at) command[at] = npusim_command[at];
  command[words] = realpath("/proc/self/exe", nullptr);
  command[words + 1] = "--";
  for (int at = 1; at < argc; ++at) command[words + 1 + at] = argv[at];
  execv(command[0], const_cast<char**>(command));
  give_up(command[0]);
}

// This runs before the program's own constructors, which may already use the device.
__attribute__((constructor(101))) void connect(int argc, char** argv) {
  char* descriptors = getenv(CHANNEL);
  if (descriptors == nullptr) {
    if (npusim_command != nullptr) start_simulator(argc, argv);
    return;
  }
  simulator = static_cast<int>(strtol(descriptors, &descriptors, 10));
  const int file = static_cast<int>(strtol(descriptors, nullptr, 10));
  unsetenv(CHANNEL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(simulator, F_SETFD, FD_CLOEXEC);
  struct stat status = {};
  fstat(file, &status);
  void* mapped = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) give_up("npusim cannot map the device's memory");
  close(file);
  memory = static_cast<Shared*>(mapped);
  watch_host();
}

}  // namespace

Shared& shared() {
  if (memory == nullptr) {
    errno = ENOTCONN;
    give_up("this program runs only under npusim");
  }
  return *memory;
}

uint8_t* shared_byte(int64_t offset) { return reinterpret_cast<uint8_t*>(&shared()) + offset; }

bool fits(int64_t count) { return used_words + HEADER_WORDS + count + SPARE_WORDS <= BUFFER_WORDS; }

void put(int call, int64_t site, const int64_t* fields, int64_t count) {
  int64_t* record = shared().words + used_words;
  record[0] = call;
  record[1] = site;
  record[2] = count;
  for (int64_t at = 0; at < count; ++at) record[HEADER_WORDS + at] = fields[at];
  used_words += HEADER_WORDS + count;
  put_count = put_count + 1;
  if (site != 0) latest_site = site;
}

Reply exchange(bool to_make_room) {
  Reply reply = {};
  const int64_t message = to_make_room ? -used_words : used_words;
  ssize_t moved = TEMP_FAILURE_RETRY(write(simulator, &message, sizeof message));
  if (moved > 0) moved = TEMP_FAILURE_RETRY(read(simulator, &reply, sizeof reply));
  if (moved != sizeof reply) _exit(2);  // The simulator is gone.
  used_words = 0;
  return reply;
}

int64_t records_put() { return put_count; }
int64_t last_site() { return latest_site; }

}  // namespace npusim
