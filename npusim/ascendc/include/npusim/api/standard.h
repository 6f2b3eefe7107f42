// The vendor's stand-in for the C++ library.
#pragma once

#include <stddef.h>

#include "npusim/api/records.h"

namespace AscendC {
namespace Std {

using ::max, ::min;
using std::add_const, std::add_const_t, std::add_cv, std::add_cv_t, std::add_lvalue_reference,
    std::add_lvalue_reference_t, std::add_pointer, std::add_pointer_t, std::add_rvalue_reference,
    std::add_rvalue_reference_t, std::add_volatile, std::add_volatile_t, std::bool_constant,
    std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::false_type,
    std::integral_constant, std::is_array, std::is_array_v, std::is_base_of, std::is_base_of_v,
    std::is_const, std::is_const_v, std::is_convertible, std::is_convertible_v, std::is_integral,
    std::is_integral_v, std::is_pointer, std::is_pointer_v, std::is_reference, std::is_reference_v,
    std::is_same, std::is_same_v, std::is_void, std::is_void_v, std::remove_const,
    std::remove_const_t, std::remove_cv, std::remove_cv_t, std::remove_pointer,
    std::remove_pointer_t, std::remove_reference, std::remove_reference_t, std::remove_volatile,
    std::remove_volatile_t, std::true_type;

template <size_t value>
using Int = integral_constant<size_t, value>;

template <class T>
constexpr bool is_floating_point_v =
    std::is_floating_point_v<T> || npusim::is_narrow_float<remove_cv_t<T>>;
template <class T>
struct is_floating_point : bool_constant<is_floating_point_v<T>> {};

template <class T>
constexpr T&& forward(remove_reference_t<T>& value) {
  return static_cast<T&&>(value);
}

template <class T>
constexpr T abs(T value) {
  return value < T{} ? -value : value;
}

template <class T>
T sqrt(T value) {
  return static_cast<T>(::sqrt(static_cast<double>(value)));
}

// <tuple> would add a third to the time that a small kernel takes to compile.
template <class... Types>
struct tuple {};

template <class First, class... Rest>
struct tuple<First, Rest...> {
  First first{};
  tuple<Rest...> rest;

  constexpr tuple() = default;
  constexpr tuple(const First& first, const Rest&... rest) : first(first), rest(rest...) {}
};

template <class... Types>
constexpr tuple<Types...> make_tuple(Types... values) {
  return {values...};
}

template <size_t index, class Tuple, class = decltype(remove_reference_t<Tuple>::rest)>
constexpr auto& get(Tuple&& values) {
  if constexpr (index == 0) {
    return values.first;
  } else {
    return get<index - 1>(values.rest);
  }
}

template <class Tuple>
struct tuple_size;
template <class... Types>
struct tuple_size<tuple<Types...>> : Int<sizeof...(Types)> {};

}  // namespace Std

template <class A, class B>
struct IsSameType : std::is_same<A, B> {};

template <bool condition, class Then, class Else>
struct Conditional : std::conditional<condition, Then, Else> {};

}  // namespace AscendC
