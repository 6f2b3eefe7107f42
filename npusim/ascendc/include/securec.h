// The bounds-checked C functions that the vendor's toolkit brings.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define EOK 0
using errno_t = int;

inline errno_t memset_s(void* to, size_t room, int byte, size_t count) {
  if (to == nullptr || count > room) return ERANGE;
  memset(to, byte, count);
  return EOK;
}

inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count) {
  if (to == nullptr || from == nullptr || count > room) return ERANGE;
  memmove(to, from, count);
  return EOK;
}

inline errno_t memmove_s(void* to, size_t room, const void* from, size_t count) {
  return memcpy_s(to, room, from, count);
}

inline errno_t strcpy_s(char* to, size_t room, const char* from) {
  return memcpy_s(to, room, from, strlen(from) + 1);
}
