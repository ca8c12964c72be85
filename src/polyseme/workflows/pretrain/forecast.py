"""What a run would take, and the refusal of one that cannot fit."""

import os

from polyseme.errors import ModelError
from polyseme.kernels.capacity import bytes_available
from polyseme.kernels.plain import Kernels
from polyseme.options import PretrainOptions
from polyseme.pretraining import cost
from polyseme.pretraining.assembly import Blueprint
from polyseme.pretraining.objective import Pretraining
from polyseme.results import Forecast
from polyseme.training.ranks import Ranks
from polyseme.workflows.pretrain import plan


def forecast(
    objective: Pretraining, blueprint: Blueprint, kernels: Kernels, ranks: Ranks, options: PretrainOptions
) -> Forecast:
    curriculum, weights = objective.curriculum, cost.parameters(objective.network)
    schedule = plan.usual_schedule(blueprint, curriculum, weights, options)
    devices = options.get("devices", ranks.count)
    step_flops = schedule.batch_size * cost.flops_per_sample(objective, curriculum.probe)
    step_seconds = step_flops / min(devices, schedule.batch_size) / cost.flops_per_second(objective, kernels)
    if "minutes" in options:
        schedule = plan.affordable(schedule, 60 * options["minutes"] / step_seconds, options)
    steps = schedule.steps
    return Forecast(
        parameters=weights,
        steps=steps,
        batch_size=schedule.batch_size,
        tokens=round(steps * schedule.batch_size * curriculum.mean_size),
        flops=steps * step_flops,
        devices=devices,
        bytes_per_device=_needed(objective, blueprint, kernels, devices, options),
        bytes_available=_available(kernels),
        seconds=round(steps * step_seconds, 1),
    )


def require_room(
    objective: Pretraining, blueprint: Blueprint, kernels: Kernels, ranks: Ranks, options: PretrainOptions
) -> None:
    needed, available = _needed(objective, blueprint, kernels, ranks.count, options), _available(kernels)
    if needed > available:
        raise ModelError(
            f"Training {cost.parameters(objective.network):,} parameters needs about {needed / 1e9:,.1f} GB, and this "
            f"device has {available / 1e9:,.1f} GB. Choose a smaller --size, pass --recompute or a lower "
            "--batch-tokens, or run on several devices with --shard. --dry-run gives the figures."
        )


def _needed(
    objective: Pretraining, blueprint: Blueprint, kernels: Kernels, devices: int, options: PretrainOptions
) -> int:
    optimizer = plan.optimiser_settings(blueprint, options).optimizer
    tokens = max(options.get("batch_tokens", kernels.training_tokens), blueprint.context)  # a sequence is never split
    shards = devices if options.get("shard") else 1
    return cost.bytes_per_device(objective, optimizer, kernels, tokens, options.get("recompute", False), shards)


def _available(kernels: Kernels) -> int:
    sharers = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if kernels.device.type == "cpu" else 1
    return bytes_available(kernels.device) // sharers
