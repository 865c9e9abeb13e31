"""Challenge file formats."""
