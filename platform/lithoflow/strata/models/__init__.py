"""Model configurations, architectures and their registry."""
