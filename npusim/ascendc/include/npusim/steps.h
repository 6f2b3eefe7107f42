// The steps of a register function. They are gathered while it runs, and sent when it ends.
#pragma once

#include <stdint.h>

#include <initializer_list>

#include "npusim/channel.h"

namespace npusim {

// A register holds only the number of the value that was last written to it; at first, none.
struct Held {
  int32_t value = 0;
  uint32_t call = 0;     // A value ends with the call that wrote it.
  bool is_high = false;  // It was written as the second of a pair.
};

// An operand, with a `Held` for each part. The strings must outlive the kernel: they are known by
// their addresses.
struct Use {
  Held* held;
  const char* type;
  int parts;
};

// isa/registers says what each opcode makes of these.
struct Options {
  const char* word = "";
  const char* other_word = "";
  int size = 0;
  int step = 0;
  int first = 0;
};

struct Fields {
  int64_t address = 0;
  int64_t count = 0;
  bool has_scalar = false;
  int64_t scalar = 0;
};

void step(const char* opcode, Site site, std::initializer_list<Use> results,
          std::initializer_list<Use> sources, const Options& options = {},
          const Fields& fields = {});

// The outermost of these is the function.
class RegisterScope {
 public:
  explicit RegisterScope(Site site = {});
  ~RegisterScope();
  RegisterScope(const RegisterScope&) = delete;
  RegisterScope& operator=(const RegisterScope&) = delete;
};

// Notes a buffer that the kernel has a pointer into, so that findings can name it.
void point_into(int64_t place);

}  // namespace npusim
