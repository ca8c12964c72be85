"""What a model is and what it can answer, found by trying each route. That also compiles and warms its kernels."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version

import torch

from polyseme.errors import ModelError, NotFiniteError
from polyseme.generation.batching import Generation, Request
from polyseme.server.jobs import ReadJob, WriteJob
from polyseme.server.limits import Limits
from polyseme.server.schemas import Identity
from polyseme.server.service import Service
from polyseme.tasks import language
from polyseme.tasks.call import Call
from polyseme.text.tokenizer import MASK_SPELLINGS

_FIELDS = {"answer": ["question", "context"], "choose": ["context", "choices"], "embed": ["text", "text_pair"]}


def identify(call: Call, limits: Limits) -> Identity:
    service = Service(call, Limits())  # the user's may be too tight for a trial
    task, fields = _task(call), _fields(call)
    text = f"a {MASK_SPELLINGS[0]}" if task == "fill-mask" else "a"
    row = text if len(fields) == 1 else [text] * (len(fields) + (task == "choose"))
    trials: dict[str, Callable[[], ReadJob | WriteJob]] = {
        "/predict": partial(service.predicting, [row], {}),
        "/v1/embeddings": partial(service.embedding, [text]),
        "/v1/completions": partial(service.completing, [text], 1, {}, True),
    }
    routes = [
        route
        for route, make_job in trials.items()
        if _works(service, make_job, is_task=route == "/predict" and bool(task))
    ]
    return Identity(
        model=call.name,
        fingerprint=_fingerprint(call.network),
        family=call.description.family.name,
        task=task,
        labels=list(call.description.labels),
        fields=fields,
        may_pair=call.task in ("classify", "regress")
        and not call.description.columns
        and "classes" not in call.options,
        routes=routes,
        precision=call.kernels.precision,
        device=str(call.kernels.device),
        version=version("polyseme"),
        limits=asdict(limits),
    )


def _task(call: Call) -> str | None:
    if call.task or "classes" in call.options:
        return call.task or "classify"
    if language.reads_left_to_right(call):
        return "seq2seq" if call.backbone.decoder else "lm"
    return "fill-mask" if language.fills_masks(call) else None


def _fields(call: Call) -> list[str]:
    columns = call.description.columns
    is_pair = columns is not None and len(columns.text) == 2 and "classes" not in call.options
    return _FIELDS.get(call.task or "", ["text", "text_pair"] if is_pair else ["text"])


def _works(service: Service, make_job: Callable[[], ReadJob | WriteJob], is_task: bool) -> bool:
    """A model that fails at its own task is not served."""
    try:
        job = make_job()
        if isinstance(job, ReadJob):
            job.run(job.texts)
        else:
            _write_a_little(service.new_generation(), job.requests[0])
    except ModelError as error:
        if is_task or isinstance(error, NotFiniteError):
            raise
        return False
    return True


def _write_a_little(generation: Generation, request: Request) -> None:
    generation.add(request)
    if any(update.ending == "fault" for _ in range(2) for update in generation.step()):  # a prompt, and a lone token
        raise generation.fault()


def _fingerprint(network: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]
