// Follows frame pointers, which costs a few loads for each call. Kernels are built with them.
#include "stacks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "wire.h"

namespace npusim {

constexpr int DEEPEST_STACK = 40;

struct Stack {
  const char* file;
  Stack* next;
  int64_t number;  // Of its text, once it has one.
  int depth;
  uintptr_t returns[DEEPEST_STACK];
};

namespace {

constexpr int STACK_BUCKETS = 4096;
constexpr int MOST_STACKS = 16384;
constexpr int64_t NO_TEXT = -1;

// As x86-64 and AArch64 both lay it out.
struct Frame {
  const Frame* outer;
  uintptr_t returns_to;
};

Stack* stacks[STACK_BUCKETS];
int stack_count;

}  // namespace

Stack* current_stack(Site site) {
  if (!in_kernel() || site.file == nullptr) return nullptr;
  uintptr_t returns[DEEPEST_STACK];
  uintptr_t hash = 0;
  int depth = 0;
  const auto* frame = static_cast<const Frame*>(__builtin_frame_address(0));
  while (depth < DEEPEST_STACK && on_cores_stack(frame, sizeof *frame)) {
    returns[depth++] = frame->returns_to;
    hash = 31 * hash + frame->returns_to;
    if (frame->outer <= frame) break;
    frame = frame->outer;
  }
  const size_t bytes = depth * sizeof *returns;
  Stack*& bucket = stacks[hash % STACK_BUCKETS];
  for (Stack* each = bucket; each != nullptr; each = each->next) {
    const bool alike = each->file == site.file && each->depth == depth;
    if (alike && memcmp(each->returns, returns, bytes) == 0) return each;
  }
  if (stack_count == MOST_STACKS) return nullptr;
  ++stack_count;
  bucket = new Stack{site.file, bucket, NO_TEXT, depth, {}};
  memcpy(bucket->returns, returns, bytes);
  return bucket;
}

int64_t site_number(Site site, Stack* stack) {
  if (stack == nullptr) return site_number(site);
  if (stack->number == NO_TEXT) {
    constexpr size_t ADDRESS_CHARACTERS = 17;
    const size_t room = strlen(site.file) + DEEPEST_STACK * ADDRESS_CHARACTERS + 1;
    auto* words = new char[room];
    size_t length = snprintf(words, room, "%s", site.file);
    for (int at = 0; at < stack->depth; ++at) {
      // One byte back is within the call, and so on its line.
      const uintptr_t call = in_program(stack->returns[at]) - 1;
      length += snprintf(words + length, room - length, "\x1f%lx", call);
    }
    stack->number = text(words);
    delete[] words;
  }
  return (stack->number + 1) << 32 | site.line;
}

}  // namespace npusim
