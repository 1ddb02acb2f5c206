"""The way in for admin commands."""
