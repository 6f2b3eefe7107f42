// Division and alignment, for host code and kernels. A divisor of 0 gives no trap.
#pragma once

namespace Ops::Base {

template <class T>
constexpr T FloorDiv(T value, T divisor) {
  return divisor == 0 ? value : value / divisor;
}

template <class T>
constexpr T CeilDiv(T value, T divisor) {
  if (divisor == 0) return value;
  return value / divisor + (value % divisor != 0 && (value > 0) == (divisor > 0));
}

template <class T>
constexpr T FloorAlign(T value, T unit) {
  return FloorDiv(value, unit) * unit;
}

template <class T>
constexpr T CeilAlign(T value, T unit) {
  return CeilDiv(value, unit) * unit;
}

template <class... Context>
constexpr unsigned GetUbBlockSize(const Context&... /*context*/) {
  return 32;
}

template <class... Context>
constexpr unsigned GetVRegSize(const Context&... /*context*/) {
  return 256;
}

}  // namespace Ops::Base
