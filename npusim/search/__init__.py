"""The search for an operator's best tiling. `docs/exploring.md` describes it."""
