"""What keeps an engine going: the asyncio loops, the governor, the daemon and systemd."""
