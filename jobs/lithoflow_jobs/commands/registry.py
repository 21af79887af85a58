"""The commands that a Ray job can execute."""

from lithoflow_jobs.commands.base import Command
from lithoflow_jobs.commands.evaluate import EvaluateCommand
from lithoflow_jobs.commands.predict import PredictCommand
from lithoflow_jobs.commands.train import TrainCommand
from lithoflow_jobs.fracture.commands import AreasCommand
from lithoflow_jobs.micrograph.commands import SimulateCommand
from lithoflow_jobs.porous.commands import PermeabilityCommand

COMMANDS: dict[str, type[Command]] = {
    TrainCommand.name: TrainCommand,
    EvaluateCommand.name: EvaluateCommand,
    PredictCommand.name: PredictCommand,
    PermeabilityCommand.name: PermeabilityCommand,
    SimulateCommand.name: SimulateCommand,
    AreasCommand.name: AreasCommand,
}
