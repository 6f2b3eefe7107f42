// Chooses a product's blocks in L0 and its panels in L1, for host code and for constant tilings.
// The manual has the constraints and some advice. The vendor's own search is not public.
#pragma once

#include "kernel_tiling/kernel_tiling.h"

namespace npusim::planning {

constexpr int64_t FRACTAL = 16;
constexpr int64_t LONGEST_SIDE = 256;
constexpr int64_t ACCUMULATOR_BYTES = 4;

constexpr int64_t pieces(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }
constexpr int64_t padded(int64_t length, int64_t unit) { return pieces(length, unit) * unit; }
constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
constexpr int64_t power_within(int64_t limit) {
  return limit < 1 ? 0 : 1LL << (63 - __builtin_clzll(limit));
}

// In bytes, but for `tile`, which counts the elements of C in one block.
struct Room {
  int64_t l1, l0a, l0b, l0c;
  int64_t tile = INT32_MAX;
};

// A or B. Its side is M or N.
struct Factor {
  int64_t bits = 16;
  bool k_is_inner = true;

  // The elements in a line of a fractal, or its lines if those are more.
  constexpr int64_t unit() const { return most(FRACTAL, 256 / bits); }
  constexpr int64_t side_unit() const { return k_is_inner ? FRACTAL : unit(); }
  constexpr int64_t block_bytes(int64_t side, int64_t k) const {
    return padded(side, side_unit()) * padded(k, k_is_inner ? 256 / bits : FRACTAL) * bits / 8;
  }
};

// What is fixed already is above 0. False if that does not fit.
constexpr bool choose_blocks(TCubeTiling& it, Factor a, Factor b, const Room& room) {
  const int64_t tile = least(room.tile, room.l0c / ACCUMULATOR_BYTES);
  const auto side = [&](int64_t extent, int64_t unit, int64_t other) {
    return least(padded(extent, unit), most(unit, power_within(least(LONGEST_SIDE, tile / other))));
  };
  if (it.baseN <= 0) {
    const int64_t rows = it.baseM > 0 ? it.baseM : least(it.singleCoreM, LONGEST_SIDE / 2);
    it.baseN = static_cast<int32_t>(side(it.singleCoreN, b.side_unit(), rows));
  }
  if (it.baseM <= 0) it.baseM = static_cast<int32_t>(side(it.singleCoreM, a.side_unit(), it.baseN));
  if (it.baseK <= 0) {
    const int64_t deepest =
        least(room.l0a * 8 / a.bits / it.baseM, room.l0b * 8 / b.bits / it.baseN);
    const int64_t fitting = most(a.unit(), power_within(deepest / 2));
    it.baseK = static_cast<int32_t>(least(padded(it.singleCoreK, a.unit()), fitting));
  }
  const auto slots = [](int64_t bytes, int64_t slot) {
    return static_cast<int32_t>(least(2, bytes / slot));
  };
  it.dbL0A = slots(room.l0a, a.block_bytes(it.baseM, it.baseK));
  it.dbL0B = slots(room.l0b, b.block_bytes(it.baseN, it.baseK));
  it.dbL0C = slots(room.l0c, ACCUMULATOR_BYTES * it.baseM * it.baseN);
  return it.dbL0A > 0 && it.dbL0B > 0 && it.dbL0C > 0;
}

// How L1 holds one factor: `slots` panels, each `across` strips of `along` blocks.
struct Holding {
  int64_t across, along, slots;
  constexpr int64_t blocks() const { return across * along * slots; }
};

// One factor's blocks, and the ways to hold them.
struct Blocks {
  int64_t strips, length, bytes;
  static constexpr int WAYS = 9;

  // All of it; a strip, twice or once; ever shorter parts of one; a single block.
  constexpr Holding way(int number) const {
    if (number == 0) return {strips, length, 1};
    if (number < 3) return {1, length, 3 - number};
    if (number == WAYS - 1) return {1, 1, 1};
    return {1, least(length, 1LL << (WAYS - 2 - number)), 2};
  }
  constexpr bool is_whole(Holding held) const {
    return held.along == length && held.across == strips;
  }
  // `in_a_row` says that the tiles which need one strip follow each other.
  constexpr int64_t traffic(Holding held, int64_t uses, bool in_a_row) const {
    const bool stays = is_whole(held) || (in_a_row && held.along == length);
    return strips * length * bytes * (stays ? 1 : uses);
  }
  constexpr int64_t stalls(Holding held) const {
    return held.slots == 1 && !is_whole(held) ? 1 : 0;
  }
};

// Compared in order: bytes loaded, single buffers, the shorter panel, and room taken or left.
struct Merit {
  int64_t of[4];
  constexpr bool operator<(const Merit& other) const {
    for (int at = 0; at < 4; ++at) {
      if (of[at] != other.of[at]) return of[at] < other.of[at];
    }
    return false;
  }
};

// An `iterateOrder` below 0 is chosen too. False if not even a block of each factor fits.
constexpr bool choose_panels(TCubeTiling& it, Factor a, Factor b, int64_t l1_bytes) {
  const int64_t length = pieces(it.singleCoreK, it.baseK);
  const Blocks left{pieces(it.singleCoreM, it.baseM), length, a.block_bytes(it.baseM, it.baseK)};
  const Blocks right{pieces(it.singleCoreN, it.baseN), length, b.block_bytes(it.baseN, it.baseK)};
  const int32_t fixed_order = it.iterateOrder;
  Merit best{{INT64_MAX}};
  for (int choice = 0; choice < 2 * Blocks::WAYS * Blocks::WAYS; ++choice) {
    const int32_t order = fixed_order < 0 ? choice / Blocks::WAYS / Blocks::WAYS : fixed_order;
    const Holding of_a = left.way(choice / Blocks::WAYS % Blocks::WAYS);
    const Holding of_b = right.way(choice % Blocks::WAYS);
    const int64_t bytes = of_a.blocks() * left.bytes + of_b.blocks() * right.bytes;
    const int64_t wholes = left.is_whole(of_a) + right.is_whole(of_b);
    const Merit merit{{
        left.traffic(of_a, right.strips, order == 1) + right.traffic(of_b, left.strips, order == 0),
        left.stalls(of_a) + right.stalls(of_b),
        -least(of_a.along, of_b.along),
        wholes == 2 ? 0 : bytes,
    }};
    if (bytes > l1_bytes || !(merit < best)) continue;
    best = merit;
    it.iterateOrder = order;
    it.stepM = static_cast<int32_t>(of_a.across);
    it.stepN = static_cast<int32_t>(of_b.across);
    it.stepKa = static_cast<int32_t>(of_a.along);
    it.stepKb = static_cast<int32_t>(of_b.along);
    it.depthA1 = static_cast<int32_t>(of_a.blocks());
    it.depthB1 = static_cast<int32_t>(of_b.blocks());
    it.shareL1Size = static_cast<int32_t>(bytes);
  }
  it.shareL0CSize = static_cast<int32_t>(ACCUMULATOR_BYTES * it.baseM * it.baseN * it.dbL0C);
  return best.of[0] != INT64_MAX;
}

}  // namespace npusim::planning
