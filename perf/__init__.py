"""Speed measurements. Each module's `measure(scratch, device)` yields (what, value, unit)."""
