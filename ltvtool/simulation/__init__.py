"""A free-to-play game, simulated from player behaviour and from no model that the toolkit fits."""

from ltvtool.options.simulation import GameSettings
from ltvtool.simulation.game import Game, simulate_game
from ltvtool.simulation.scenarios import SCENARIOS, Scenario
from ltvtool.simulation.simulation import Simulation

__all__ = ["SCENARIOS", "Game", "GameSettings", "Scenario", "Simulation", "simulate_game"]
