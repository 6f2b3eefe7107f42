// The channel from a running kernel to the simulator, which is another process.
//
// A call only appends a record to a shared buffer. The simulator decodes the records when they are
// handed over: at `ask`, at `settle`, when the buffer is full, and when the core ends.
#pragma once

#include <stdint.h>

namespace npusim {

// A line of the user's source. Take it as a last parameter: `npusim::Site site = {}`.
struct Site {
  const char* file;
  int line;
  // The tag keeps a literal 0 among a call's arguments from being taken for a file.
  struct Here {};
  constexpr Site(Here /*tag*/ = {}, const char* file = __builtin_FILE(),
                 int line = __builtin_LINE())
      : file(file), line(line) {}
  constexpr Site(const char* file, int line) : file(file), line(line) {}
};

enum class Kind : uint8_t { VECTOR, CUBE, MIX };
enum class Memory : uint8_t { GM, UB, L1, L0A, L0B, L0C, BT, FB };
constexpr int MEMORIES = 8;
constexpr int64_t NO_ADDRESS = -1;

// A place is a number from `place_of`, or one of these. decoding/places.py has the same.
constexpr int64_t NOWHERE = -1;
constexpr int64_t IN_GM = -2;
constexpr int64_t IN_GM_PAST_L2 = -3;
constexpr int64_t ANYWHERE_IN_UB = -4;
constexpr int64_t COMPARISON = -5;  // The register.

// The core that is running.
struct Core {
  int64_t index;       // Among the blocks of its kind.
  int64_t count;       // Of the blocks of its kind.
  int64_t sub_block;   // Its place among the vector cores of one block of a mixed kernel.
  int64_t sub_blocks;  // How many those are. 1 on a cube core, and outside mixed kernels.
  Kind kind;           // MIX only where cube and vector units share a core.
  uint8_t* memory[MEMORIES];
  int64_t bytes[MEMORIES];  // 0 for a memory that this core lacks.
  int printing;             // While it is not 0, scalar reads leave no record.
};

bool in_kernel();
// Outside a kernel, this ends the program with an error.
Core& core();

// Lasts for a statement that prints. A recorded read would get the compiler's automatic flags,
// which could hide the very race that the print is there to find.
struct Printing {
  Printing();
  Printing(const Printing&) = delete;
  Printing& operator=(const Printing&) = delete;
  ~Printing();

 private:
  int allowed_ = 0;  // What raw pointers could do unnoticed before.
};

// Where an address of the running core's memory lies in this process.
inline uint8_t* pointer(Memory memory, int64_t address) {
  return core().memory[static_cast<int>(memory)] + address;
}

// The reverse, or NO_ADDRESS for a pointer to anything else.
int64_t address(Memory memory, const volatile void* pointer);

// Whether [address, address + bytes) lies within one of the launch's tensors, or its padding.
bool in_tensor(int64_t address, int64_t bytes);

// A number for a string, which the simulator turns back into text. Equal strings get equal numbers.
int64_t text(const char* string);

// A site in one word, which `Context.site` turns into the number that a record's site gets.
int64_t site_number(Site site);

void append(int call, Site site, const int64_t* fields, int count, bool touches_memory);
int64_t hand_over();
// Ends what the simulator had the kernel do in the middle of a call, and waits for that call again.
int64_t hand_back(Site site);

// Records a call that reads or writes memory. Call numbers start at 0.
template <class... Fields>
void record(int call, Site site, Fields... fields) {
  const int64_t words[] = {static_cast<int64_t>(fields)..., 0};
  append(call, site, words, sizeof...(fields), true);
}

// Records a call that scalar accesses need not wait for, such as a flag.
template <class... Fields>
void note(int call, Site site, Fields... fields) {
  const int64_t words[] = {static_cast<int64_t>(fields)..., 0};
  append(call, site, words, sizeof...(fields), false);
}

// Records a call, and returns the simulator's answer to it. Other cores may run meanwhile.
template <class... Fields>
int64_t ask(int call, Site site, Fields... fields) {
  record(call, site, fields...);
  return hand_over();
}

// Makes memory hold the effects of all that this core has recorded.
void settle();

// Settles, counts one scalar access, and returns where to make it. The caller checks the bounds.
// Accesses from one site become a record for each stretch of one stride, with the fields
// (memory, writes, tag, first address, stride in bytes, count). `tag` is the caller's own.
void* access(int call, Site site, Memory memory, bool writes, int64_t tag, int64_t address);

// For the kernel's own use, and for ours. Accesses to UB through the first kind are noticed.
uint8_t* raw_pointer(Memory memory, int64_t address, Site site);
uint8_t* unwatched_pointer(Memory memory, int64_t address);

// Makes an object that lasts as long as the running core. `slot` tells the types apart.
void* core_object(const void* slot, void* (*create)(), void (*destroy)(void*));

// The running core's own T, value-initialised on first use. Cores take turns, so state that
// belongs to one must not be a plain global.
template <class T>
T& per_core() {
  static char slot;
  return *static_cast<T*>(core_object(
      &slot, []() -> void* { return new T(); }, [](void* it) { delete static_cast<T*>(it); }));
}

}  // namespace npusim
