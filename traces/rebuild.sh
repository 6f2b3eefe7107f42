#!/usr/bin/env bash
# Rebuilds the example traces and the README's picture.
set -euo pipefail
cd "$(dirname "$0")/.."

example() {
    python -m npusim run "${@:2}" --timing-only --trace "traces/example-$1.npz" >/dev/null
}

example splitv-910b SplitV --soc 910b
example isclose-950 IsClose --soc 950
example ifmr-kirin IFMR --soc kirin
example pow2-950 Pow2ScaleThenCast --soc 950
example upsample-910b UpsampleBicubic2dAA --soc 910b
example matmul-910b MatMul --soc 910b
example matmul-single-buffered-910b MatMul --soc 910b -t buffers=1

python - <<'PYTHON'
import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

arguments = ["show", "traces/example-matmul-single-buffered-910b.npz"]
screen = os.environ | {"COLUMNS": "100", "FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm"}
command = [sys.executable, "-m", "npusim", *arguments]
output = subprocess.check_output(command, env=screen, encoding="utf-8")
console = Console(file=io.StringIO(), width=100, record=True)
console.print(Text.from_ansi(output.rstrip()))
svg = console.export_svg(title=" ".join(["npusim", *arguments]), theme=MONOKAI, unique_id="show")
# The picture must fetch no font.
Path("docs/images/show.svg").write_text(re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.S), "utf-8")
PYTHON
