// The record of a library call. npusim/library holds the functions themselves, and
// decoding/library.py reads the record.
#pragma once

#include "npusim/api/pools.h"

namespace npusim {

enum class Item : uint8_t { NONE, NUMBER, VIEW, SCRATCH, OPTION, UNUSED, SPOIL };

// A tensor with a shape. Strides are in elements.
struct View {
  static constexpr int MOST_AXES = 9;
  Operand start;
  Item item = Item::VIEW;
  int axes = 0;
  int64_t lengths[MOST_AXES] = {};
  int64_t strides[MOST_AXES] = {};

  View only_if(bool is_used) const {
    View same = *this;
    if (!is_used) same.item = Item::NONE;
    return same;
  }
};

template <class T, class Length>
View dense(const AscendC::LocalTensor<T>& tensor, int axes, const Length* lengths) {
  View view{tensor.operand(), Item::VIEW, axes};
  int64_t stride = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    view.lengths[axis] = lengths[axis];
    view.strides[axis] = stride;
    stride *= lengths[axis];
  }
  return view;
}

template <class T>
View shaped(const AscendC::LocalTensor<T>& tensor, std::initializer_list<int64_t> lengths,
            std::initializer_list<int64_t> strides = {}) {
  View view = dense(tensor, static_cast<int>(lengths.size()), lengths.begin());
  int axis = 0;
  for (const int64_t stride : strides) view.strides[axis++] = stride;
  return view;
}

template <class T>
View lanes(const AscendC::LocalTensor<T>& tensor, int64_t count) {
  return shaped(tensor, {count});
}

template <class T>
T lanes(T number, int64_t /*count*/) {
  return number;
}

template <class T>
View matrix(const AscendC::LocalTensor<T>& tensor, int64_t rows, int64_t columns, int64_t pitch) {
  return shaped(tensor, {rows, columns}, {pitch});
}

// The elements in a row of whole blocks.
template <class T>
constexpr int64_t padded(int64_t columns) {
  return whole_blocks(bytes_of<T>(columns)) * 8 / BITS<T>;
}

// A matrix whose rows count only as far as `used`, and the tensors that go with it.
struct Rows {
  int64_t count, pitch, used;
  bool is_packed = true;  // Or else what goes by row has a block for each.

  template <class T>
  View whole(const AscendC::LocalTensor<T>& tensor) const {
    return shaped(tensor, {count, pitch});
  }

  template <class T>
  T whole(T number) const {
    return number;
  }

  template <class T>
  View each(const AscendC::LocalTensor<T>& tensor) const {
    return is_packed ? lanes(tensor, count) : shaped(tensor, {count, padded<T>(1)});
  }
};

template <class T>
View scratch(const AscendC::LocalTensor<T>& tensor) {
  const int64_t bytes = tensor.local().bytes;
  View view = lanes(tensor.template ReinterpretCast<uint8_t>(), bytes < 0 ? 0 : bytes);
  view.item = Item::SCRATCH;
  return view;
}

// In place of scratch.
struct FreeUb {};

// In place of an operand.
struct Nothing {};

struct Option {
  const char* name;
  int64_t value;
};

// An option that changes only the time or the last bits, and that our version lacks.
struct Unused {
  const char* name;
  bool is_chosen;
};

// The call may overwrite its first source.
struct Spoil {
  bool is_allowed;
};

inline void put(Record& record, Item item, std::initializer_list<int64_t> fields = {}) {
  record.add({static_cast<int64_t>(item)}).add(fields);
}

inline void put(Record& record, const View& view) {
  if (view.item == Item::NONE) return put(record, Item::NONE);
  put(record, view.item, {view.start.place, view.start.address, view.start.type, view.axes});
  for (int axis = 0; axis < view.axes; ++axis) record.add({view.lengths[axis]});
  for (int axis = 0; axis < view.axes; ++axis) record.add({view.strides[axis]});
}

inline void put(Record& /*record*/, FreeUb /*none*/) {}

inline void put(Record& record, Nothing /*none*/) { put(record, Item::NONE); }

inline void put(Record& record, Option option) {
  put(record, Item::OPTION, {text(option.name), option.value});
}

inline void put(Record& record, Unused option) {
  if (option.is_chosen) put(record, Item::UNUSED, {text(option.name)});
}

inline void put(Record& record, Spoil option) {
  if (option.is_allowed) put(record, Item::SPOIL);
}

template <class T>
void put(Record& record, T number) {
  put(record, Item::NUMBER, {text(type_name<T>()), to_bits(number)});
}

template <class... Items>
void library(const char* function, Site site, const Items&... items) {
  AscendC::TPipe* const pipe = GetTPipePtr();
  Record record{text(function), pipe == nullptr ? -1 : pipe->region(Memory::UB).top};
  (put(record, items), ...);
  record.send("library", site);
}

}  // namespace npusim
