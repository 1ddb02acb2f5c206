"""The synchronous heart of the agent: no network, and no event loop."""
