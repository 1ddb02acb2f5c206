"""The agent: embed `Agent` in an asyncio program, or run it with the `redpso` command."""

from redpso.agent.errors import UserError
lazy from redpso.agent.agent import Agent  # So that an admin command does not pay for asyncio.
lazy from redpso.agent.outputs import Prediction

__all__ = ["Agent", "Prediction", "UserError"]
