// Gathers a register function's steps. A core sends those that it has sent before as a digest.
#include "npusim/steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "wire.h"

namespace npusim {
namespace {

constexpr int STEP_WORDS = 11;  // decoding/registers.py has their order.
constexpr int MOST_SOURCES = 4;
constexpr int64_t MOST_STEPS = 1 << 20;
constexpr int64_t RECORD_WORDS = int64_t{STEP_WORDS} * 2048;
constexpr int FIRST_VALUE = 2;
constexpr int RECENT = 16;
constexpr int FORM_BUCKETS = 256;

uint64_t mixed(uint64_t digest, uint64_t word) {
  digest = (digest ^ word) * 0x9E3779B97F4A7C15ULL;
  return digest ^ digest >> 29U;
}

struct Words {
  int64_t* at = nullptr;
  int64_t count = 0, room = 0;

  Words() = default;
  Words(const Words&) = delete;
  Words& operator=(const Words&) = delete;
  ~Words() { free(at); }

  void add(int64_t word) {
    if (count == room) {
      room = 2 * room + 64;
      void* larger = realloc(at, room * sizeof *at);
      if (larger == nullptr) abort();
      at = static_cast<int64_t*>(larger);
    }
    at[count++] = word;
  }

  // Its place, if it is among the last `recent`; else it is added.
  int64_t find_or_add(int64_t word, int64_t recent) {
    for (int64_t place = count - 1; place >= 0 && place >= count - recent; --place) {
      if (at[place] == word) return place;
    }
    add(word);
    return count - 1;
  }

  void send(const char* name, Site site) const {
    for (int64_t first = 0; first < count; first += RECORD_WORDS) {
      const int64_t length = count - first < RECORD_WORDS ? count - first : RECORD_WORDS;
      append(static_cast<int>(text(name)), site, at + first, static_cast<int>(length), false);
    }
  }
};

struct Function {
  Site site;
  int depth = 0;
  uint32_t call = 1;
  int32_t next_value = FIRST_VALUE;
  Words steps, scalars, scalar_keys, variables, sent;
  int64_t head[1 + RECENT] = {};  // The digest, and then places, the latest first.
  int places = 0;
};

struct KnownForm {
  uint64_t key;
  int64_t number;
  KnownForm* next;
};

KnownForm* forms[FORM_BUCKETS];

int64_t describe(const char* opcode, std::initializer_list<Use> results,
                 std::initializer_list<Use> sources, const Options& options) {
  char words[512];
  int length = snprintf(words, sizeof words, "%s", opcode);
  for (const auto& uses : {results, sources}) {
    words[length++] = ';';
    for (const Use& use : uses) {
      length += snprintf(words + length, sizeof words - length, "%s*%d,", use.type, use.parts);
    }
  }
  snprintf(words + length, sizeof words - length, ";%s %s size=%d step=%d first=%d", options.word,
           options.other_word, options.size, options.step, options.first);
  return text(words);
}

int64_t form_of(const char* opcode, std::initializer_list<Use> results,
                std::initializer_list<Use> sources, const Options& options) {
  uint64_t key = results.size();
  for (const char* word : {opcode, options.word, options.other_word}) {
    key = mixed(key, reinterpret_cast<uintptr_t>(word));
  }
  for (const int number : {options.size, options.step, options.first}) key = mixed(key, number);
  for (const auto& uses : {results, sources}) {
    for (const Use& use : uses) {
      key = mixed(mixed(key, reinterpret_cast<uintptr_t>(use.type)), use.parts);
    }
  }
  for (const KnownForm* each = forms[key % FORM_BUCKETS]; each != nullptr; each = each->next) {
    if (each->key == key) return each->number;
  }
  const int64_t number = describe(opcode, results, sources, options);
  forms[key % FORM_BUCKETS] = new KnownForm{key, number, forms[key % FORM_BUCKETS]};
  return number;
}

// A loop uses one scalar again and again at each line, and that is sent once.
int64_t place_of_scalar(Function& function, int64_t site, int64_t bits) {
  const auto key = static_cast<int64_t>(mixed(mixed(1, site), bits));
  const int64_t place = function.scalar_keys.find_or_add(key, 4 * int64_t{RECENT});
  if (place == function.scalars.count) function.scalars.add(bits);
  return place;
}

int32_t value_in(const Function& function, const Held& held) {
  return held.call == function.call ? held.value : 0;
}

// A pair is one value, so it is made anew once the kernel has written a register of it alone.
int32_t value_of(const Function& function, const Use& use, Site site) {
  const int32_t low = value_in(function, use.held[0]);
  if (use.parts == 1) return low;
  const int32_t high = value_in(function, use.held[1]);
  if (high == 0 ? low == 0 : high == low + 1 && use.held[1].is_high) return low;
  step("join", site, {use}, {{use.held, "uint32", 1}, {use.held + 1, "uint32", 1}});
  return use.held->value;
}

}  // namespace

void step(const char* opcode, Site site, std::initializer_list<Use> results,
          std::initializer_list<Use> sources, const Options& options, const Fields& fields) {
  auto& function = per_core<Function>();
  if (function.depth == 0) {
    refuse(site, "a call of Reg belongs in a __simd_vf__ function, or in __VEC_SCOPE__");
  }
  int32_t values[MOST_SOURCES] = {};
  int32_t* value = values;
  for (const Use& use : sources) *value++ = value_of(function, use, site);
  if (function.steps.count == MOST_STEPS * STEP_WORDS) {
    refuse(site, "this register function has run 1,048,576 instructions, and may never end");
  }
  Words& words = function.steps;
  const int64_t site_word = site_number(site);
  words.add(form_of(opcode, results, sources, options));
  words.add(site_word);
  words.add(function.next_value);
  for (const int32_t each : values) words.add(each);
  words.add(fields.address);
  words.add(fields.count);
  words.add(fields.has_scalar ? place_of_scalar(function, site_word, fields.scalar) : -1);
  const auto& named = results.size() > 0 ? results : sources;
  const auto variable = named.size() > 0 ? reinterpret_cast<intptr_t>(named.begin()->held) : 0;
  words.add(function.variables.find_or_add(variable, function.variables.count));
  for (const Use& use : results) {
    for (int part = 0; part < use.parts; ++part) {
      use.held[part] = {function.next_value++, function.call, part == 1};
    }
  }
}

RegisterScope::RegisterScope(Site site) {
  auto& function = per_core<Function>();
  if (function.depth++ == 0) function.site = site;
}

RegisterScope::~RegisterScope() {
  auto& function = per_core<Function>();
  if (--function.depth > 0) return;
  uint64_t digest = 1;
  for (int64_t at = 0; at < function.steps.count; ++at)
    digest = mixed(digest, function.steps.at[at]);
  function.head[0] = static_cast<int64_t>(digest);
  const int64_t known = function.sent.count;
  if (function.sent.find_or_add(function.head[0], known) == known) {
    function.steps.send("register steps", function.site);
  }
  function.scalars.send("register scalars", function.site);
  append(static_cast<int>(text("register function")), function.site, function.head,
         1 + function.places, true);
  ++function.call;
  function.next_value = FIRST_VALUE;
  function.steps.count = function.scalars.count = 0;
  function.scalar_keys.count = function.variables.count = 0;
}

void point_into(int64_t place) {
  if (place < 0) return;
  auto& function = per_core<Function>();
  int64_t* places = function.head + 1;
  int at = 0;
  while (at < function.places && at < RECENT - 1 && places[at] != place) ++at;
  memmove(places + 1, places, at * sizeof *places);
  places[0] = place;
  if (at == function.places) ++function.places;
}

}  // namespace npusim
