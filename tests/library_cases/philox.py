"""Random numbers. The first two are known answers of Random123, the authors' library."""

from library_cases.source import (
    case,
)

case(
    "PhiloxRandom<10>(z, {0, 0}, {0, 0, 0, 0}, 4);",
    lambda x, y: [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
    "uint32",
    "950",
)
case(
    """PhiloxRandom<10>(y, {~0u, ~0u}, {~0u - 7, ~0u, ~0u, ~0u}, {12, 3, 8}); Adds(z, y[16], 0u, 8);
    PhiloxRandom<10>(y, {0, 0}, {~0u - 1, ~0u, ~0u, ~0u}, 12); Adds(z, y[8], 0u, 4);""",
    lambda x, y: [
        0x6627E8D5,
        0xE169C58D,
        0xBC57AC4C,
        0x9B00DBD8,
        0x408F276D,
        0x41C83B0E,
        0xA20BC7C6,
        0x6D5451FD,
    ],
    "uint32",
    "950",
)
case("PhiloxRandom<10>(z, {0, 0}, {0, 0, 0, 0}, 1);", lambda x, y: [0x27E8D5 / 2**23], socs="950")
