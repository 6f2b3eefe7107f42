"""What every layer needs: errors, dtypes, tensor descriptions, limits and safe writes."""
