"""The real components, each started on loopback."""
