"""The store that replicas share: one Redis, a Sentinel set or a cluster."""
