// The main function of a kernel that Python launches: it describes the kernel's parameters as
// JSON, or takes their values and launches it.
#pragma once

#include <stddef.h>

#include <type_traits>

#include "npusim/launch.h"

namespace npusim {

int print(const char* format, ...) __asm__("printf");
void receive_arguments();
const void* next_argument(size_t bytes);
void* next_pointer();

// entries.py defines this. It tries each name that may be a field, and calls `describe_field`.
template <class T>
void describe_fields(const T& object);

template <class T, class = void>
constexpr bool is_complete = false;
template <class T>
inline constexpr bool is_complete<T, std::enable_if_t<!std::is_void_v<T> && sizeof(T) != 0>> = true;

template <class T>
const char* spelling() {
  return __PRETTY_FUNCTION__;
}

// For a parameter that is a pointer, `Target` is what a mapping may describe there.
template <class T, class Target = void>
void describe() {
  print(R"({"spelling": "%s", "bytes": %zu, "kind": )", spelling<T>(), sizeof(T));
  if constexpr (std::is_pointer_v<T>) {
    print(R"("pointer")");
    if constexpr (is_complete<Target>) {
      print(R"(, "element": )");
      describe<std::remove_cv_t<Target>>();
    }
  } else if constexpr (std::is_array_v<T>) {
    print(R"("array", "element": )");
    describe<std::remove_cv_t<std::remove_extent_t<T>>>();
  } else if constexpr (std::is_class_v<T> || std::is_union_v<T>) {
    alignas(T) static char storage[sizeof(T)];
    print(R"("%s", "fields": [)", std::is_union_v<T> ? "union" : "struct");
    describe_fields(*reinterpret_cast<const T*>(storage));
    print("null]");
  } else if constexpr (std::is_enum_v<T>) {
    print(std::is_signed_v<std::underlying_type_t<T>> ? R"("int")" : R"("uint")");
  } else if constexpr (std::is_same_v<T, bool>) {
    print(R"("bool")");
  } else if constexpr (std::is_integral_v<T>) {
    print(std::is_signed_v<T> ? R"("int")" : R"("uint")");
  } else {
    print(R"("float")");
  }
  print("}");
}

// Static members and methods have no pointer of this type, and so are left out.
template <class T, class Field, class Owner>
auto describe_field(const T& object, const char* name, Field Owner::* member)
    -> std::enable_if_t<!std::is_function_v<Field>> {
  const auto* start = reinterpret_cast<const volatile char*>(&object);
  print(R"(["%s", %td, )", name, reinterpret_cast<const volatile char*>(&(object.*member)) - start);
  describe<std::remove_cv_t<Field>>();
  print("], ");
}

template <class T>
T receive() {
  if constexpr (std::is_pointer_v<T>) {
    return static_cast<T>(next_pointer());
  } else {
    return *static_cast<const T*>(next_argument(sizeof(T)));
  }
}

template <class Parameter, class CastTo>
using Pointee =
    std::conditional_t<std::is_void_v<CastTo>, std::remove_pointer_t<Parameter>, CastTo>;

template <class... CastTo, class... Parameters>
int serve(void (*kernel)(Parameters...), const char* name, const char* names, bool describing) {
  if (describing) {
    print(R"(%c["%s", "%s", [)", 0, name, names);  // The zero ends what the source printed.
    ((describe<std::decay_t<Parameters>, Pointee<Parameters, CastTo>>(), print(", ")), ...);
    print("null]]\n");
  } else {
    receive_arguments();
    InOrder{kernel, receive<std::decay_t<Parameters>>()...};
  }
  return 0;
}

}  // namespace npusim
