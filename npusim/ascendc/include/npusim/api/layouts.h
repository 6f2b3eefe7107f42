// Shapes, strides and coordinates, which are tuples that may nest.
#pragma once

#include "npusim/api/standard.h"

namespace npusim {

template <class Length>
constexpr int64_t size_of(const Length& length) {
  return length;
}

template <class... Lengths>
constexpr int64_t size_of(const AscendC::Std::tuple<Lengths...>& shape) {
  if constexpr (sizeof...(Lengths) == 0) {
    return 1;
  } else {
    return size_of(shape.first) * size_of(shape.rest);
  }
}

template <class T>
inline constexpr bool IS_TUPLE = false;
template <class... Types>
inline constexpr bool IS_TUPLE<AscendC::Std::tuple<Types...>> = true;

}  // namespace npusim

namespace AscendC {

template <class... Types>
using Shape = Std::tuple<Types...>;
template <class... Types>
using Stride = Std::tuple<Types...>;
template <class... Types>
using Coord = Std::tuple<Types...>;

template <class... Types>
constexpr Shape<Types...> MakeShape(const Types&... lengths) {
  return {lengths...};
}

template <class... Types>
constexpr Stride<Types...> MakeStride(const Types&... steps) {
  return {steps...};
}

template <class... Types>
constexpr Coord<Types...> MakeCoord(const Types&... indices) {
  return {indices...};
}

// One number for several axes counts along the first of them fastest.
template <class Index, class Lengths, class Steps>
constexpr int64_t Crd2Idx(const Index& index, const Lengths& shape, const Steps& stride) {
  if constexpr (!npusim::IS_TUPLE<Lengths>) {
    return static_cast<int64_t>(index) * static_cast<int64_t>(stride);
  } else if constexpr (Std::tuple_size<Lengths>::value == 0) {
    return 0;
  } else if constexpr (npusim::IS_TUPLE<Index>) {
    return Crd2Idx(index.first, shape.first, stride.first) +
           Crd2Idx(index.rest, shape.rest, stride.rest);
  } else if constexpr (Std::tuple_size<Lengths>::value == 1) {
    return Crd2Idx(index, shape.first, stride.first);
  } else {
    const int64_t whole = index, length = npusim::size_of(shape.first);
    return Crd2Idx(whole % length, shape.first, stride.first) +
           Crd2Idx(whole / length, shape.rest, stride.rest);
  }
}

template <class Lengths, class Steps>
class Layout {
 public:
  constexpr Layout(const Lengths& shape = {}, const Steps& stride = {})
      : shape_(shape), stride_(stride) {}

  constexpr const Layout& layout() const { return *this; }
  constexpr const Lengths& GetShape() const { return shape_; }
  constexpr const Steps& GetStride() const { return stride_; }

  template <class Index>
  constexpr int64_t operator()(const Index& index) const {
    return Crd2Idx(index, shape_, stride_);
  }

 private:
  Lengths shape_;
  Steps stride_;
};

template <class Lengths, class Steps>
constexpr Layout<Lengths, Steps> MakeLayout(const Lengths& shape, const Steps& stride) {
  return {shape, stride};
}

template <class Index, class Lengths, class Steps>
constexpr int64_t Crd2Idx(const Index& index, const Layout<Lengths, Steps>& layout) {
  return layout(index);
}

template <class T>
struct is_layout : std::false_type {};
template <class Lengths, class Steps>
struct is_layout<Layout<Lengths, Steps>> : std::true_type {};

}  // namespace AscendC
