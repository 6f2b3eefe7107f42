// The control register, of which npusim has the switches for saturation.
#pragma once

#include "npusim/api/records.h"

namespace npusim {

struct Control {
  static constexpr uint64_t FLOATS_OVERFLOW = 1ULL << 48U;
  static constexpr uint64_t INTEGERS_SATURATE = 1ULL << 53U;
  static constexpr uint64_t CASTS_WRAP = 1ULL << 59U;
  static constexpr uint64_t FOR_ALL_CASTS = 1ULL << 60U;  // Only register functions obey this one.
  static constexpr uint64_t AT_FIRST = IS_3510 ? FOR_ALL_CASTS : 0;

  uint64_t bits = AT_FIRST;
  bool chosen_for_floats = false;

  void write(uint64_t field, uint64_t value, Site site) {
    bits = (bits & ~field) | (value & field);
    if ((bits & ~(FLOATS_OVERFLOW | INTEGERS_SATURATE | CASTS_WRAP | FOR_ALL_CASTS)) != 0) {
      lack("the bits of the control register other than 48, 53, 59 and 60", site);
    }
    tell("saturation", site,
         {chosen_for_floats, (bits & FLOATS_OVERFLOW) == 0, (bits & INTEGERS_SATURATE) != 0,
          (bits & CASTS_WRAP) == 0});
  }

  void set(uint64_t field, uint64_t value, Site site) {
    chosen_for_floats = chosen_for_floats || (field & FLOATS_OVERFLOW) != 0;
    write(field, value, site);
  }

  void reset(uint64_t field, Site site) {
    chosen_for_floats = chosen_for_floats && (field & FLOATS_OVERFLOW) == 0;
    write(field, AT_FIRST, site);
  }
};

template <int first, int last>
constexpr uint64_t field_of_bits() {
  static_assert(0 <= first && first <= last && last < 64, "the register has bits 0 to 63");
  return ~0ULL >> (63 - last + first) << first;
}

}  // namespace npusim

namespace AscendC {

template <int8_t first, int8_t last>
void SetCtrlSpr(int64_t value, npusim::Site site = {}) {
  constexpr uint64_t FIELD = npusim::field_of_bits<first, last>();
  if (static_cast<uint64_t>(value) > FIELD >> first) {
    npusim::fail(site, "range", "the value of SetCtrlSpr does not fit its bits");
  }
  if (FIELD != npusim::Control::FLOATS_OVERFLOW)
    npusim::only_on("SetCtrlSpr on any bit but 48", site);
  npusim::per_core<npusim::Control>().set(FIELD, value << first, site);
}

template <int8_t first, int8_t last>
int64_t GetCtrlSpr() {
  return (npusim::per_core<npusim::Control>().bits & npusim::field_of_bits<first, last>()) >> first;
}

template <int8_t first, int8_t last>
void ResetCtrlSpr(npusim::Site site = {}) {
  npusim::only_on("ResetCtrlSpr", site);
  npusim::per_core<npusim::Control>().reset(npusim::field_of_bits<first, last>(), site);
}

// Each is the number of the bit that turns it off.
enum class SaturationMode : uint8_t { FLOAT = 48, CAST = 59 };

template <SaturationMode mode>
void SetSaturationFlag(bool saturates, npusim::Site site = {}) {
  npusim::only_on<2201>("SetSaturationFlag", site);
  npusim::per_core<npusim::Control>().set(1ULL << static_cast<int>(mode), saturates ? 0 : ~0ULL,
                                          site);
}

template <SaturationMode mode>
bool GetSaturationFlag() {
  return GetCtrlSpr<static_cast<int8_t>(mode), static_cast<int8_t>(mode)>() == 0;
}

}  // namespace AscendC
