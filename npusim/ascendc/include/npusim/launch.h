// Starts kernels. Sources do not call this themselves: rewriting.py makes them.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <type_traits>

#include "npusim/builtins.h"
#include "npusim/channel.h"

namespace npusim {

struct Kernel {
  const char* name;
  const char* cores;       // The cube and vector cores of one block, such as "1:2".
  const char* parameters;  // Their names, between commas.
  Site site;
};

// What `<<<>>>` holds. The second value and the stream change nothing: launches run in turn.
void set_blocks(int64_t blocks, Site site);

template <class Local = int, class Stream = int>
void configure(Site site, int64_t blocks, Local /*local*/ = {}, Stream /*stream*/ = {}) {
  set_blocks(blocks, site);
}

// The vendor's build declares a kernel to the host with `void*` for each pointer.
template <class... Parameters>
auto with_any_pointers(void (*kernel)(Parameters...)) {
  return reinterpret_cast<void (*)(
      std::conditional_t<std::is_pointer_v<Parameters>, const void*, Parameters>...)>(kernel);
}

void launch(const Kernel& kernel, void (*run)(const void*), const void* body, size_t body_bytes,
            const int64_t* addresses, int count);

template <class T>
int64_t address_in(const T& argument) {
  if constexpr (std::is_convertible_v<T, const volatile void*>) {
    return address(Memory::GM, argument);
  } else {
    return NO_ADDRESS;
  }
}

// Runs a kernel's body on every core. Each gets its own copy of the arguments.
template <class Body, class... Arguments>
void enter(const Kernel& kernel, const Body& body, const Arguments&... arguments) {
  const int64_t addresses[] = {address_in(arguments)..., 0};
  const auto run = [](const void* shared) {
    Body own = *static_cast<const Body*>(shared);
    own();
  };
  launch(kernel, run, &body, sizeof body, addresses, sizeof...(arguments));
}

// An argument of ACLRT_LAUNCH_KERNEL, whose caller does not see the kernel's declaration.
// It passes `void*` for any pointer, and a pointer for a struct.
struct Loose {
  const void* object = nullptr;
  int64_t whole = 0;
  double real = 0;

  template <class T>
  static Loose of(const T& value) {
    if constexpr (std::is_convertible_v<T, const void*>) {
      return {value};
    } else if constexpr (std::is_class_v<T> && !is_narrow_float<T>) {
      return {&value};
    } else {
      // NULL is a number too, and must arrive as null.
      return {nullptr, static_cast<int64_t>(value), static_cast<double>(value)};
    }
  }

  template <class T>
  T as() const {
    if constexpr (std::is_pointer_v<T>) {
      return static_cast<T>(const_cast<void*>(object));
    } else if constexpr (std::is_class_v<T> && !is_narrow_float<T>) {
      return *static_cast<const T*>(object);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      return static_cast<T>(whole);
    } else {
      return static_cast<T>(real);
    }
  }
};

// Ends the program with an error at this line.
[[noreturn]] void refuse(Site site, const char* message);

// Braces, unlike a call's parentheses, evaluate their elements in order.
struct InOrder {
  template <class... Parameters>
  explicit InOrder(void (*kernel)(Parameters...), std::decay_t<Parameters>... arguments) {
    kernel(arguments...);
  }
};

template <class... Parameters>
void call_loosely(void (*kernel)(Parameters...), const char* signature, const Loose* next,
                  int count, Site site) {
  if (count != sizeof...(Parameters)) {
    char message[1024];
    snprintf(message, sizeof message, "%s takes %zu arguments, but %d are given", signature,
             sizeof...(Parameters), count);
    refuse(site, message);
  }
  InOrder{kernel, (next++)->template as<std::decay_t<Parameters>>()...};
}

// What ACLRT_LAUNCH_KERNEL(name) stands for.
struct LooseLaunch {
  void (*call)(const Loose*, int, Site);
  Site site;

  template <class... Arguments>
  uint32_t operator()(int64_t blocks, void* /*stream*/, const Arguments&... arguments) const {
    const Loose loose[] = {Loose::of(arguments)..., Loose{}};
    set_blocks(blocks, site);
    call(loose, sizeof...(arguments), site);
    return 0;
  }
};

}  // namespace npusim
