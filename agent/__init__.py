"""The agent: embed `Agent` in an asyncio program, or run it with the `redpso` command."""

from typing import TYPE_CHECKING

from redpso.agent.errors import UserError

if TYPE_CHECKING:
    from redpso.agent.agent import Agent
    from redpso.agent.outputs import Prediction

__all__ = ["Agent", "Prediction", "UserError"]


def __getattr__(name: str) -> object:
    # On demand, so that an admin command does not pay for asyncio.
    if name in __all__:
        from redpso.agent import agent

        return getattr(agent, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
