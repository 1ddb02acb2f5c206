"""The models on offer. This file imports no numpy, so that the config and the CLI can use it."""

from dataclasses import dataclass

BLOCK_ROWS = 1_000
LAYERS = 3
CLASSES_MAX = 128
MODES = ("red-pso", "red2")

# Per layer: (types, features per type), as shares of all features.
Shares = tuple[tuple[float, float], ...]
RED1: Shares = ((0.3, 0.7), (0.5, 0.5), (0.7, 0.3))
RED2: Shares = ((0.5, 0.5), (0.3, 0.7), (0.1, 0.9))


@dataclass(frozen=True)
class Recipe:
    """What a variant is made of. The defaults are the paper's."""

    shares: Shares
    full_speed_gap: float | None = None  # The paper's x, as a fraction; None for no swarm.
    trees_max: int = 10  # Per type.
    types: tuple[int, ...] | None = None  # Per layer, in place of a share of the features.
    features_max: tuple[int, ...] | None = None  # Per type, for each layer.
    hybrid: bool = False
    without: frozenset[str] = frozenset()  # Parts of the hybrid to leave out, for an ablation.


VARIANTS = {
    "hybrid": Recipe(
        shares=((0.0, 0.5), (0.0, 0.85), (0.0, 1.0)),  # The types are counted below.
        full_speed_gap=0.02,
        trees_max=3,
        types=(3, 2, 2),
        features_max=(8, 16, 32),
        hybrid=True,
    ),
    "red1": Recipe(RED1),
    "red2": Recipe(RED2),
    "red-pso1": Recipe(RED1, full_speed_gap=0.02),
    "red-pso2": Recipe(RED2, full_speed_gap=0.04),
    "red-pso3": Recipe(RED2, full_speed_gap=0.02),
}
DEFAULT_VARIANT = "hybrid"
