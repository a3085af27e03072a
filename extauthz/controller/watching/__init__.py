"""What the controller knows of the cluster. Watches keep it current, and nothing here writes."""
