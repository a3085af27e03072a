"""The commands that print, apply or examine a deployment."""
