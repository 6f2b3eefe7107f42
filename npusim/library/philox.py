"""Random numbers from a counter: Philox4x32, of Salmon, Moraes, Dror and Shaw (SC 2011)."""

from npusim.base.dtypes import as_dtype
from npusim.base.errors import fault
from npusim.base.findings import Kind
from npusim.isa.views import ceil_div
from npusim.lang.tensor import Tensor
from npusim.library.functions import ONLY_950, Vendor, function
from npusim.library.rearranging import rearrange
from npusim.library.steps import Steps
from npusim.library.values import BYTE, FLOAT, INT

_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_WORD, _WORDS, _UNSIGNED = 1 << 32, 4, as_dtype("uint32")
_FRACTION_BITS, _ONE_BITS = 23, 0x3F800000
_BYTES_FOR_A_COUNTER = 128  # Twelve words, and the offsets that interleave four of them.


@function(Vendor("PhiloxRandom", ONLY_950, "uint32 int32 float32"))
def philox_random(steps: Steps, dst: Tensor, *seed: int, rounds: int, stride: int) -> None:
    """The seed is the key's two words, and the counter's four. Rows are `stride` numbers apart."""
    rows, columns = dst.shape
    if rows > 1 and (columns % _WORDS or stride % _WORDS or stride < columns):
        raise fault(Kind.RANGE, "the columns and the stride must be multiples of 4, in that order")
    key, counter = seed[:2], sum(int(word) * _WORD**at for at, word in enumerate(seed[2:]))
    flat, per_row = dst.reshape(-1).view(_UNSIGNED), ceil_div(columns, _WORDS)
    # Bands are of pairs of counters, so that each starts on a block.
    for band in steps.in_bands(ceil_div(flat.size, 2 * _WORDS), 2 * _BYTES_FOR_A_COUNTER):
        part = flat[2 * _WORDS * band.start : 2 * _WORDS * band.stop]
        words = steps.take((3 * _WORDS, ceil_div(part.size, _WORDS)), _UNSIGNED)
        state, spare = list(words[:_WORDS]), list(words[_WORDS:])
        _number(steps, spare, 2 * band.start, per_row, stride // _WORDS if rows > 1 else per_row)
        _count_on(steps, state, counter, spare[0])
        _scramble(steps, state, spare, [int(each) for each in key], rounds)
        mixed = steps.take((words.shape[1] * _WORDS,), _UNSIGNED)
        rearrange(steps, mixed.reshape(-1, _WORDS), words[:_WORDS].T)
        steps.copy(part, mixed[: part.size])
    if dst.dtype == FLOAT:
        steps.shift_left(flat, flat, 32 - _FRACTION_BITS)
        steps.shift_right(flat, flat, 32 - _FRACTION_BITS)
        steps.adds(flat, flat, _ONE_BITS)
        steps.adds(flat.view(FLOAT), flat.view(FLOAT), -1)


def _number(steps: Steps, spare: list[Tensor], first: int, per_row: int, pitch: int) -> None:
    """Leaves in the first how far each counter is from the seed."""
    numbers, rows = (each.view(INT) for each in spare[:2])
    steps.create_vec_index(numbers, first)
    if pitch != per_row:
        steps.duplicate(rows, per_row)
        steps.div(rows, numbers, rows)
        steps.muls(rows, rows, pitch - per_row)
        steps.add(numbers, numbers, rows)


def _count_on(steps: Steps, state: list[Tensor], counter: int, distances: Tensor) -> None:
    steps.adds(state[0], distances, counter % _WORD)
    carries = steps.take((ceil_div(distances.size, 8),), BYTE)
    steps.compare(carries, state[0], distances, "LT")
    for at in range(1, _WORDS):
        steps.duplicate(state[at], (counter + _WORD) // _WORD**at % _WORD)
        steps.select(state[at], carries, state[at], counter // _WORD**at % _WORD)


def _scramble(
    steps: Steps, state: list[Tensor], spare: list[Tensor], key: list[int], rounds: int
) -> None:
    multipliers, lows, highs, keyed = spare[:2], spare[2:4], spare[4:6], spare[6]
    for tensor, multiplier in zip(multipliers, _MULTIPLIERS, strict=True):
        steps.duplicate(tensor, multiplier)
    for turn in range(rounds):
        for at in range(2):
            steps.long_multiply(lows[at], highs[at], state[2 * at], multipliers[at])
        for at in range(2):
            steps.duplicate(keyed, (key[at] + turn * _KEY_STEPS[at]) % _WORD)
            steps.xor(keyed, keyed, state[2 * at + 1])
            steps.xor(state[2 * at], keyed, highs[1 - at])
            steps.copy(state[2 * at + 1], lows[1 - at])
