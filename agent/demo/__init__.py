"""The whole system on a loopback broker of its own."""
