"""The targets, and how a run is shown against them."""
