"""How far each operator's default tiling is behind the best that `explore` finds.

Usage: python -m benchmarks.default_tilings [OPERATOR ...] [--soc CHIP,...] [--exhaustive]
"""

import argparse
import sys

import npusim
from benchmarks.exploring import DEFAULT_GAP, FLOAT8, RESIZE, explore, split

# The operator, its first inputs (which imply the others), and its attributes.
PROBLEMS = [
    ("Add", "512x512:float32 512x512:float32", {}),
    ("Sub", "301x1001:float16 1001:float16", {}),
    ("Mul", "4001x27:float32 4001x1:float32", {}),
    ("RealDiv", "5003:float32 5003:float32", {}),
    ("Maximum", "16x1x640:float16 48x640:float16", {}),
    ("Less", "1000003:float16 1000003:float16", {}),
    ("GreaterEqual", "128x512:float32 1:float32", {}),
    ("Cast", "1024x1024:float32", {"to": "float16"}),
    ("Exp", "16x4096:float16", {}),
    ("Sigmoid", "333x777:float32", {}),
    ("Gelu", "16x11008:float16", {}),
    ("TensorMove", "1024x2048:float16", {}),
    ("TensorMove", "30011:float32", {}),
    ("IsClose", "201x531:float16 201x531:float16", {}),
    ("IsClose", "7x1x501:float32 29x501:float32", {}),
    ("IsClose", "512x1024:float32 512x1024:float32", {"equal_nan": True}),
    ("Pow2ScaleThenCast", "77777:float32", FLOAT8),
    ("Pow2ScaleThenCast", "512x1024:float16", {"to": "FLOAT8_152"}),
    ("Softmax", "129x1000:float16", {}),
    ("Softmax", "4096x49:float32", {}),
    ("Softmax", "6x50257:float32", {}),
    ("RmsNorm", "16x4096:float16", {}),
    ("RmsNorm", "512x768:float32", {}),
    ("SplitV", "1024x1024:float16", split(1, 256, 256, 512)),
    ("SplitV", "1024x2560:float16", split(1, 4, 12, 48, 2496)),
    ("SplitV", "613x85:float32", split(1, 4, 1, 80)),
    ("SplitV", "256x4096:float32", split(1, 1, 3, 5, 4087)),
    ("SplitV", "20000x9:uint8", split(1, 1, 3, 5)),
    ("SplitV", "300x1001:float32", split(0, 7, 93, 200)),
    ("IFMR", "50003:float32", {"search_step": 0.1}),
    ("IFMR", "2048:float16", {"search_step": 0.05}),
    ("IFMR", "512x1024:float16", {"search_step": 0.3}),
    (RESIZE, "1x3x135x241:float32", {"output_size": [56, 56]}),
    (RESIZE, "1x2x45x63:float16", {"output_size": [96, 101]}),
    (RESIZE, "2x3x256x128:float32", {"output_size": [32, 128]}),
    (RESIZE, "50x4x14x6:float32", {"output_size": [7, 9]}),
    ("MatMul", "256x512:float16 512x384:float16", {}),
    ("MatMul", "250x333:float16 333x401:float16", {}),
    ("MatMul", "16x1024:float16 2048x1024:float16", {"transpose_x2": True}),
    ("MatMul", "1024x1024:float16 1024x1024:float16", {}),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--soc", default="910b,950,kirin")
    parser.add_argument("--exhaustive", action="store_true")
    arguments = parser.parse_args()
    settings = [
        (chip, cache)
        for chip in arguments.soc.split(",")
        for cache in (("cold", "warm") if npusim.load_soc(chip).l2 else ("cold",))
    ]
    print("| Operator | Input | " + " | ".join(map(" ".join, settings)) + " |")
    print("|---|---|" + "--:|" * len(settings))
    worst = 0
    for name, shapes, attrs in PROBLEMS:
        if arguments.operators and name not in arguments.operators:
            continue
        gaps = []
        for chip, cache in settings:
            options = {"cache": cache, "exhaustive": arguments.exhaustive, "workers": 1}
            found = explore(name, chip, shapes.split(), attrs, **options)
            gaps.append(found.gain(found.best) - 1)
        worst = max(worst, *gaps)
        cells = " | ".join(f"+{gap:.1%}" for gap in gaps)
        print(f"| {name} | {shapes.split()[0]} | {cells} |", flush=True)
    return worst > DEFAULT_GAP


if __name__ == "__main__":
    sys.exit(main())
