// Runs a kernel's blocks as coroutines, in the order that the simulator chooses.
#include "cores.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "npusim/graphs.h"
#include "wire.h"

namespace npusim {
namespace {

constexpr size_t STACK_BYTES = 8 << 20;
constexpr size_t GUARD_BYTES = 1 << 20;

struct Object {
  const void* slot;
  void* object;
  void (*destroy)(void*);
  Object* next;
};

// A physical core, which runs one block at a time.
struct Seat {
  int64_t number;
  Seat* next;
  ucontext_t context;
  void* stack;
  bool busy;
  Core core;
  Object* objects;
};

// What the reply that starts a block brings. Offsets are into the shared memory.
struct Start {
  int64_t index, count, sub_block, sub_blocks, kind;
  int64_t offsets[MEMORIES];
  int64_t bytes[MEMORIES];
};

struct Extent {
  int64_t start, end;
};

Seat* seats;
Seat* running;
ucontext_t scheduler;
Reply reply;
void (*run_body)(const void*);
const void* body;
Extent* tensors;  // In order of address.
int64_t tensor_count;
pthread_mutex_t device_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
thread_local bool configured;
thread_local int64_t next_blocks;
thread_local int64_t launch_site;

Seat& seat_at(int64_t number) {
  for (Seat* seat = seats; seat != nullptr; seat = seat->next) {
    if (seat->number == number) return *seat;
  }
  auto* stack = static_cast<char*>(mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_NONE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  mprotect(stack + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
  seats = new Seat{number, seats, {}, stack + GUARD_BYTES, false, {}, nullptr};
  return *seats;
}

void run_block() {
  run_body(body);
  while (Object* last = running->objects) {
    last->destroy(last->object);
    running->objects = last->next;
    delete last;
  }
  append(END, {nullptr, 0}, nullptr, 0, false);
  fflush(stdout);
  running->busy = false;
  reply = exchange();
}

void start(Seat& seat) {
  const auto& given = *reinterpret_cast<const Start*>(shared().words);
  seat.core = {given.index,
               given.count,
               given.sub_block,
               given.sub_blocks,
               static_cast<Kind>(given.kind),
               {},
               {},
               0};
  for (int memory = 0; memory < MEMORIES; ++memory) {
    seat.core.memory[memory] = shared_byte(given.offsets[memory]);
    seat.core.bytes[memory] = given.bytes[memory];
  }
  seat.busy = true;
  getcontext(&seat.context);
  seat.context.uc_stack = {seat.stack, 0, STACK_BYTES};
  seat.context.uc_link = &scheduler;
  makecontext(&seat.context, run_block, 0);
}

// The reply to a launch brings where its tensors lie.
void learn_tensors(int64_t count) {
  delete[] tensors;
  tensors = new Extent[count];
  tensor_count = count;
  memcpy(tensors, shared().words, count * sizeof(Extent));
}

}  // namespace

DeviceLock::DeviceLock() { pthread_mutex_lock(&device_lock); }
DeviceLock::~DeviceLock() { pthread_mutex_unlock(&device_lock); }

bool in_kernel() { return running != nullptr; }

bool on_cores_stack(const void* start, size_t bytes) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(running->stack);
  return offset <= STACK_BYTES - bytes;
}

Core& core() {
  if (running == nullptr) {
    refuse({nullptr, 0}, "host code makes a call that only a kernel can make");
  }
  return running->core;
}

int64_t wait_for_answer(bool to_make_room) {
  fflush(stdout);  // If the simulator finds a fault, the program ends here.
  reply = exchange(to_make_room);
  if (running != nullptr && reply.seat != running->number) {
    swapcontext(&running->context, &scheduler);
  }
  return reply.answer;
}

void* core_object(const void* slot, void* (*create)(), void (*destroy)(void*)) {
  core();
  for (const Object* each = running->objects; each != nullptr; each = each->next) {
    if (each->slot == slot) return each->object;
  }
  void* object = create();
  running->objects = new Object{slot, object, destroy, running->objects};
  return object;
}

bool in_tensor(int64_t address, int64_t bytes) {
  int64_t low = 0;
  int64_t high = tensor_count;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (tensors[middle].start <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low > 0 && bytes <= tensors[low - 1].end - address;
}

void set_blocks(int64_t blocks, Site site) {
  const DeviceLock lock;
  configured = true;
  next_blocks = blocks;
  launch_site = site_number(site);
}

namespace {

// A launch in a graph. Its addresses follow it, and then its body.
struct alignas(max_align_t) Captured {
  Kernel kernel;
  void (*run)(const void*);
  int64_t blocks;
  int64_t site;
  int count;

  static size_t body_offset(size_t count) { return sizeof(Captured) + (count + 1) / 2 * 16; }

  static void replay(const void* task) {
    const DeviceLock lock;
    const auto* own = static_cast<const Captured*>(task);
    configured = true;
    next_blocks = own->blocks;
    launch_site = own->site;
    launch(own->kernel, own->run, static_cast<const char*>(task) + body_offset(own->count), 0,
           reinterpret_cast<const int64_t*>(own + 1), own->count);
  }
};

}  // namespace

void launch(const Kernel& kernel, void (*run)(const void*), const void* shared_body,
            size_t body_bytes, const int64_t* addresses, int count) {
  const DeviceLock lock;
  if (in_kernel()) return run(shared_body);  // One kernel calls another as a function.
  if (!configured) refuse(kernel.site, "this kernel is called without <<<blocks>>>");
  configured = false;
  const size_t offset = Captured::body_offset(count);
  if (auto* task =
          static_cast<char*>(add_task(kernel.name, Captured::replay, offset + body_bytes))) {
    *reinterpret_cast<Captured*>(task) = {kernel, run, next_blocks, launch_site, count};
    memcpy(task + sizeof(Captured), addresses, count * sizeof *addresses);
    memcpy(task + offset, shared_body, body_bytes);
    return;
  }
  run_body = run;
  body = shared_body;

  constexpr int FIXED = 5;
  auto* fields = new int64_t[FIXED + count]{text(kernel.name), text(kernel.cores),
                                            text(kernel.parameters), launch_site, next_blocks};
  memcpy(fields + FIXED, addresses, count * sizeof *addresses);
  append(LAUNCH, kernel.site, fields, FIXED + count, false);
  delete[] fields;
  learn_tensors(hand_over());

  start_watching();
  reply = exchange();
  while (reply.seat != NO_SEAT) {
    running = &seat_at(reply.seat);
    if (!running->busy) start(*running);
    swapcontext(&scheduler, &running->context);
  }
  running = nullptr;
  stop_watching();
}

}  // namespace npusim
