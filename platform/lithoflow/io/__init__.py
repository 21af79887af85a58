"""File formats that several fields read or write."""
