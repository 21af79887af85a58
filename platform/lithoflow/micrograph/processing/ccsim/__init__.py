"""Cross-correlation-based simulation (CCSIM)."""
