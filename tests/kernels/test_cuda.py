"""The CUDA kernel set against the plain one: on a GPU, and on the CPU with stand-ins for torch's GPU routines."""

import inspect
import math
import traceback
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.cuda import jiterator
from torch.nn import functional
from torch.nn.attention import varlen
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from polyseme.checkpoint.description import Description
from polyseme.checkpoint.pooling import Pooling
from polyseme.generation.decoder import Decoder, Prompt
from polyseme.kernels import attention as plain
from polyseme.kernels.attention import Scores
from polyseme.kernels.cuda import attention as flash
from polyseme.kernels.cuda.dropout import fused_draw
from polyseme.kernels.cuda.tuned import CudaKernels
from polyseme.kernels.noise import Noise, draw
from polyseme.kernels.plain import AdamStep, Kernels
from polyseme.kernels.transfer import to_device
from polyseme.networks.crf import Crf
from polyseme.networks.loading import load_network
from polyseme.networks.pooling import Pooler
from polyseme.networks.starting import new_network
from polyseme.objectives.next_token import Lesson, NextToken
from polyseme.objectives.similarity import Similarity
from polyseme.objectives.tagging import TokenTagging
from polyseme.packing import Layout
from polyseme.spec import CAUSAL, Band
from polyseme.training.trainer import Trainer
from tests.kernels.test_attention import Case, assert_all_close, cases
from tests.support import assert_close, tiny_model
from tests.training.test_trainer import SCHEDULE, assert_same_weights, objective_on, trained

HAS_GPU = torch.cuda.is_available() and torch.version.cuda and torch.cuda.is_bf16_supported(including_emulation=False)
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no NVIDIA GPU with bf16")
VARLEN, CREATE_JIT_FN, MM = varlen.varlen_attn, jiterator._create_jit_fn, torch.mm


def varlen_stand_in(query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, scale, window_size):
    """As torch documents it, with FlashAttention's rule that a window's diagonal ends at the last query and key."""
    assert query.dtype == key.dtype == value.dtype == torch.bfloat16 and query.shape[2] % 8 == 0
    assert cu_seq_q.dtype == cu_seq_k.dtype == torch.int32 and all(x.stride(2) == 1 for x in (query, key, value))
    if query.is_meta:
        return query + key.sum() + value.sum()
    for bounds, x, longest in ((cu_seq_q, query, max_q), (cu_seq_k, key, max_k)):
        assert (bounds[0], bounds[-1], bounds.diff().max()) == (0, len(x), longest) and bounds.diff().min() > 0
    (left, right), outputs = window_size, []
    for asking, asked in zip(pairwise(cu_seq_q.tolist()), pairwise(cu_seq_k.tolist()), strict=True):
        q, k, v = query[slice(*asking)].float(), key[slice(*asked)].float(), value[slice(*asked)].float()
        ahead = torch.arange(len(k)) - (torch.arange(len(q))[:, None] + len(k) - len(q))
        hidden = ((ahead < -left) & (left >= 0)) | ((ahead > right) & (right >= 0))
        weights = (torch.einsum("qhc,khc->hqk", q, k) * scale).masked_fill(hidden, -torch.inf).softmax(2)
        outputs.append(torch.einsum("hqk,khc->qhc", weights, v))
    return torch.cat(outputs).bfloat16()


def jit_stand_in(source):
    """The function's one expression means the same in Python as in C++."""
    assert CREATE_JIT_FN(source).kernel_name == "polyseme_draw"
    return eval(f"lambda key, counter: {source.partition('return')[2].partition(';')[0]}")


def mm_stand_in(left, right, out_dtype):
    dtype = MM(left.to("meta"), right.to("meta"), out_dtype=out_dtype).dtype  # torch's own check of the arguments
    return MM(left.to(dtype), right.to(dtype))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param != "cuda":
        inspect.signature(VARLEN).bind(*range(7), scale=1.0, window_size=(-1, 0))
        monkeypatch.setattr(varlen, "varlen_attn", varlen_stand_in)
        monkeypatch.setattr(jiterator, "_create_jit_fn", jit_stand_in)
        monkeypatch.setattr(torch.backends.cuda, "can_use_flash_attention", lambda question: True)
    if request.param == "cpu":
        monkeypatch.setattr(torch, "mm", mm_stand_in)
    yield torch.device(request.param)
    fused_draw.cache_clear()
    flash._has_flash.cache_clear()


def attending_on(device):
    def attend(query, key, value, queries, keys, scores, drop, slots):
        if scores.bias is not None:
            scores = replace(scores, bias=scores.bias.to(device))
        inputs = (x.to(device) for x in (query, key, value))
        return CudaKernels(device, torch.bfloat16).attend(*inputs, queries, keys, scores, drop, slots).cpu()

    return attend


def assert_is_the_twin(case, device):
    expected = case.run(plain.attend)
    assert_all_close(case.run(attending_on(device), torch.bfloat16), expected, 3e-2)
    assert_all_close(case.run(attending_on(device), torch.bfloat16, training=False, pooled=True), expected[:1], 3e-2)


@settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cases(), st.sampled_from([{}, *[{"rate": 0, "reach": None}] * 3]))
def test_attention_is_its_twin(device, case, changes):
    assert_is_the_twin(replace(case, **changes), device)


@pytest.mark.parametrize(
    ("pattern", "positions", "takes_flash"),
    [
        (Band(), [1, 4, 8], True),
        (CAUSAL, range(30), True),
        (CAUSAL, range(9, 14), True),
        (CAUSAL, [1, 4, 8], False),
        (Band(7, 0), range(15, 30), True),
        (Band(before=5), range(15, 30), True),
        (Band(4, 4), range(30), True),
        (Band(4, 4), range(9, 14), False),  # the last query is not at the last key that it sees
        (Band(4, 4), [10], True),
    ],
)
def test_which_queries_take_flash(device, monkeypatch, pattern, positions, takes_flash):
    keys, calls, routine = Layout.packed(np.array([30, 3, 21])), [], varlen.varlen_attn
    monkeypatch.setattr(varlen, "varlen_attn", lambda *x, **y: calls.append(x) or routine(*x, **y))
    queries = keys.select(np.flatnonzero(np.isin(keys.positions, positions)))
    assert_is_the_twin(Case(queries, keys, Scores(2, 0.4, pattern)), device)
    assert bool(calls) == takes_flash


@pytest.mark.parametrize("head_width", [12, 16])
def test_attention_takes_column_slices_and_keeps_its_plan_for_training(device, head_width):
    torch.manual_seed(0)
    layout, joined = Layout.packed(np.array([9, 5])), torch.randn(14, 6 * head_width).bfloat16()
    arguments = layout, layout, Scores(2, 0.2, CAUSAL), None, None
    with torch.inference_mode():
        CudaKernels(device, torch.bfloat16).attend(*joined.to(device).chunk(3, dim=1), *arguments)
    outcomes = []
    for attend, x in ((CudaKernels(device, torch.bfloat16).attend, joined.to(device)), (plain.attend, joined.float())):
        output = attend(*x.requires_grad_().chunk(3, dim=1), *arguments)
        outcomes.append([output.cpu(), torch.autograd.grad(output.square().sum(), x)[0].cpu()])
    assert_all_close(*outcomes, 3e-2)


def test_dropout_has_the_plain_masks(device):
    x, drop = torch.ones(40, 48), Noise(1, 2).drop(0.25, Layout.packed(np.array([31, 9])), "site")
    assert torch.equal(
        CudaKernels(device, torch.float32).drop(x.to(device), drop).cpu() > 0, Kernels().drop(x, drop) > 0
    )
    assert fused_draw(device) is not draw


@pytest.mark.parametrize("broken", [torch.add, torch.dot], ids=["wrong", "failing"])
def test_a_dropout_kernel_that_does_not_work_is_not_used(device, monkeypatch, broken):
    monkeypatch.setattr(jiterator, "_create_jit_fn", lambda source: broken)
    assert fused_draw(device) is draw


def test_multiplies_and_logits(device):
    torch.manual_seed(0)
    kernels, leaves = CudaKernels(device, torch.bfloat16), [torch.randn(shape) for shape in ((9, 32), (21, 32), (21,))]
    x, weight, bias = leaves = [leaf.bfloat16().float().to(device).requires_grad_() for leaf in leaves]
    ours, theirs = kernels.multiply(x.bfloat16(), weight, bias), functional.linear(x, weight, bias)
    slopes = torch.randn_like(ours)
    assert_close(ours, theirs, 1e-2)
    gradients = torch.autograd.grad(ours, leaves, slopes), torch.autograd.grad(theirs, leaves, slopes.float())
    for mine, expected, tolerance in zip(*gradients, (1e-2, 1e-5, 1e-5), strict=True):
        assert_close(mine, expected, tolerance)
    with torch.no_grad():
        assert_close(kernels.logits(x, weight, bias - 100), theirs - 100, 1e-5)


@pytest.mark.parametrize("scale", [None, 0.25, math.nan])
@torch.no_grad()
def test_the_fused_update_is_the_plain_one_and_renews_the_copies(device, scale):
    torch.manual_seed(0)
    expected = [list(torch.rand(4, *shape)) for shape in ((8, 16), (1, 16), (3,))]
    ours, kernels = [[x.to(device, copy=True) for x in each] for each in expected], CudaKernels(device, torch.bfloat16)
    step, weight, identity = AdamStep(0.5, 0.9, 0.99, 0.98, 0.1, 1e-2), ours[0][0], torch.eye(16).to(device).bfloat16()
    copy = kernels._copies(weight)
    Kernels().adam_each(expected, step, scale and torch.tensor(scale))
    kernels.adam_each(ours, step, scale and torch.tensor(scale, device=device))
    for mine, theirs in zip(ours, expected, strict=True):
        for index in (0, 2, 3):
            assert_close(mine[index], theirs[index], 1e-5)
    assert kernels._copies(weight) is copy
    assert torch.equal(kernels.multiply(identity, weight, None).T, weight.bfloat16())


@pytest.mark.parametrize("changes", [{"lr": 4e-3}, {"largest_norm": 0, "thaw": 1, "steps": 4}, {"optimizer": "muon"}])
def test_training_in_fp32_is_the_plain_kernels(encoder, device, changes):
    ours, theirs, schedule = objective_on(encoder).to(device), objective_on(encoder), replace(SCHEDULE, **changes)
    losses = trained(ours, schedule, CudaKernels(device, torch.float32))
    torch.testing.assert_close(losses, trained(theirs, schedule, Kernels()))
    assert_same_weights(ours.cpu().state_dict(), theirs.state_dict())


def test_a_step_that_is_not_finite_changes_nothing(encoder, device):
    trainer = Trainer(objective_on(encoder).to(device), SCHEDULE, CudaKernels(device, torch.bfloat16))
    trainer.advance()
    before = {name: tensor.clone() for name, tensor in trainer.state().items()}
    trainer.objective.weights[:] = np.inf
    assert math.isnan(trainer.advance()) and trainer.step == 1
    torch.testing.assert_close(trainer.state(), before, rtol=0, atol=0)


def classifying(folder, family):
    tiny_model(folder, family)
    return objective_on(folder)


def tagging(folder, family):
    texts, start = classifying(folder, family).texts, Description.read(folder)
    network = new_network(start, start.for_task("tag", "token", ["a", "b"]), seed=0)
    network.crf, rows = Crf(2), np.arange(0, len(texts.places), 2)
    return TokenTagging(network, texts, rows, rows // 2 % 2)


def ranking(folder, family):
    pooler, pairs = Pooler(classifying(folder, family).texts, Pooling()), np.arange(12).reshape(6, 2)
    return Similarity(load_network(Description.read(folder))[0], pooler, pairs, np.arange(6, dtype=np.float32))


def writing(folder, family):
    has_source = family in ("t5", "bart")
    tiny_model(folder, family, "AutoModelForSeq2SeqLM" if has_source else "AutoModelForCausalLM")
    ids, start = np.arange(5, 25), Description.read(folder)
    prompts = [Prompt(ids[:3], source=ids[:count] if has_source else None) for count in range(2, 9)]
    lessons = [[Lesson(prompt, ids[: 2 + index])] for index, prompt in enumerate(prompts)]
    return NextToken(new_network(start, start, seed=0), lessons)


OBJECTIVES = [(classifying, "deberta-v2"), (tagging, "bert"), (ranking, "bert"), (writing, "bart"), (writing, "t5")]
OBJECTIVES += [(classifying, "modernbert")]


@pytest.mark.parametrize(("make", "family"), [(classifying, "modernbert"), (writing, "bart")])
def test_training_in_bf16_follows_fp32(tmp_path, device, make, family):
    schedule, scale = replace(SCHEDULE, steps=3), {"batch_tokens": 40, "recompute": True}
    rough = trained(make(tmp_path, family).to(device), schedule, CudaKernels(device, torch.bfloat16), scale=scale)
    assert_close(rough, trained(make(tmp_path, family), schedule, Kernels()), 1e-2)


@pytest.mark.parametrize("family", ["gpt_neo", "bart"])
def test_decoding_follows_fp32_as_sequences_fork_and_join(tmp_path, device, family):
    objective, outcomes = writing(tmp_path, family), []
    prompts = [lesson.prompt for lesson in objective.lessons]
    for kernels in (Kernels(), CudaKernels(device, torch.bfloat16)):
        decoder, parents = Decoder(objective.network.to(kernels.device), kernels), np.arange(0)
        logits = [decoder.step(parents, parents, prompts[:2])]
        for step in range(6):  # past GPT-Neo's window
            logits.append(decoder.step(np.array([1, 0, 1]), np.arange(3) + 5 + step, prompts[2 + step : 4]))
        outcomes.append(torch.cat(logits))
    assert_close(*outcomes, 3e-2)


class Waits(TorchDispatchMode):
    """The meta device has no values, so it refuses `.item()` and boolean masks. This lists the other ways to wait."""

    def __init__(self):
        super().__init__()
        self.found, self.last = [], None

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options, self.last = options or {}, operation
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        places = {each.device.type for each in tensors if each.ndim or operation is torch.ops.aten._to_copy.default}
        target = options.get("device") if tensors else None
        if places == {"meta"} and str(target) == "cpu":
            self.found.append("read")
            return torch.ones(tensors[0].shape)
        if places | {str(target)} >= {"cpu", "meta"}:
            frames = [frame for frame, _ in traceback.walk_stack(None)]
            if not any(frame.f_code is to_device.__code__ for frame in frames):
                self.found.append(operation)
        return operation(*arguments, **options)


@pytest.mark.parametrize("device", ["meta"], indirect=True)
@pytest.mark.parametrize(("make", "family"), OBJECTIVES)
def test_a_step_reads_back_once_at_its_end(tmp_path, device, make, family):
    trainer = Trainer(make(tmp_path, family).to(device), SCHEDULE, CudaKernels(device, torch.bfloat16))
    fused_draw(device)
    with Waits() as waits:
        trainer.advance()
    assert (waits.found, waits.last) == (["read"], torch.ops.aten._to_copy.default)


@needs_gpu
@pytest.mark.parametrize(("make", "family"), OBJECTIVES)
def test_a_gpu_is_not_waited_for_until_the_step_is_queued(tmp_path, make, family):
    trainer = Trainer(make(tmp_path, family).cuda(), SCHEDULE, CudaKernels("cuda", torch.bfloat16))
    trainer.advance()
    update = trainer.optimizer.apply

    def update_and_allow_waiting(*arguments):
        update(*arguments)
        torch.cuda.set_sync_debug_mode("default")

    trainer.optimizer.apply = update_and_allow_waiting
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert math.isfinite(trainer.advance())
    finally:
        torch.cuda.set_sync_debug_mode("default")
