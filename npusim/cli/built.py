"""What an executable that CMake built turns into: `npusim exec`, with NPUSIM_OPTIONS."""

import os
import shlex
import sys

from npusim.cli.process import main

if __name__ == "__main__":
    try:
        given = shlex.split(os.environ.get("NPUSIM_OPTIONS", ""))
    except ValueError as error:
        print(f"error: NPUSIM_OPTIONS: {error}", file=sys.stderr)
        sys.exit(2)
    sys.argv[1:1] = ["exec", *given]
    main()
