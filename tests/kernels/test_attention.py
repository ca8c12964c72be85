"""Plain attention against a dense computation, and compiled attention against the plain: outputs and gradients."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from polyseme.kernels import attention as plain
from polyseme.kernels.attention import Relative, Scores
from polyseme.kernels.cpu import attention as compiled
from polyseme.kernels.cpu import elementwise, launch
from polyseme.kernels.noise import Noise, draw
from polyseme.kernels.patterns import tile
from polyseme.packing import Layout, offsets, spans
from polyseme.spec import CAUSAL, Band, Blocks

PATTERNS = [Band(), CAUSAL, Band(7, 0), Band(20, 3), Band(before=5), Band(0, 0), Blocks(4, 2), Blocks(18, 0)]
both_twins = pytest.mark.parametrize("attend", [plain.attend, compiled.attend], ids=["plain", "compiled"])
both_precisions = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 2e-2)])
seeded = settings(derandomize=True, max_examples=100, deadline=None)


@pytest.fixture(autouse=True)
def uneven_parts(monkeypatch):
    """Five parts on any host, and for small tensors too."""
    for module in (launch, elementwise):
        monkeypatch.setattr(module, "most_parts", lambda: 5)
    monkeypatch.setattr(launch, "_LEAST_TO_SHARE", 1000)


@dataclass
class Case:
    queries: Layout
    keys: Layout
    scores: Scores
    head_width: int = 16
    rate: float = 0
    reach: int | None = None  # of a bias
    relative: tuple[bool, bool] | None = None  # whether there is a table of keys, and one of queries

    def run(self, attend, dtype=torch.float32, training=True, pooled=False):
        """The output, then in training each gradient. Gaps hold NaNs, which nothing may read."""
        generator, heads = torch.Generator().manual_seed(0), self.scores.heads

        def random(rows, width=heads * self.head_width):
            return torch.randn(rows, width, generator=generator).bfloat16().float().requires_grad_()

        leaves = [random(self.queries.rows), random(self.keys.rows), random(self.keys.rows)]
        for leaf, layout in zip(leaves, (self.queries, self.keys, self.keys), strict=True):
            leaf.data[np.setdiff1d(np.arange(layout.rows), layout.token_rows())] = torch.nan
        query, key, value = (leaf.to(dtype) for leaf in leaves)
        scores, slots = self.scores, None
        if self.reach is not None:
            leaves.append(random(2 * self.reach + 1, heads))
            scores = replace(scores, bias=leaves[-1])
        if self.relative:
            tables = [random(12) if present else None for present in self.relative]
            leaves += [table for table in tables if table is not None]
            scores = replace(scores, relative=Relative(torch.arange(30, -1, -1) // 3, *tables))
        if pooled:
            slots = np.random.default_rng(0).permutation(2 * len(key))[: len(key)]
            pools = torch.full((2, 2 * len(key), key.shape[1]), torch.nan, dtype=dtype)
            pools[:, slots] = torch.stack([key, value]).detach()
            key, value = pools
        drop = Noise(seed=1, step=2).drop(self.rate, self.queries, "site") if self.rate else None
        with torch.set_grad_enabled(training):
            output = attend(query, key, value, self.queries, self.keys, scores, drop, slots)
        if not training:
            return [output]
        return [output, *torch.autograd.grad((output * random(len(output))).sum(), leaves)]


@st.composite
def cases(choose, relative=False, seeds=(None,)):
    """Sequences with gaps between them, whose queries are all of their positions, the last few, or a scattering."""
    chance, pattern = np.random.default_rng(choose(st.integers(0, 1000))), choose(st.sampled_from(PATTERNS))
    key_lengths = np.array([*choose(st.lists(st.integers(0, 170), max_size=4)), chance.integers(1, 130)])
    positions = []
    for length in key_lengths:
        every = np.arange(length)
        options = [every, every, every[-1:], every[-2:], every[-21:], every[chance.random(length) < 0.3], every[:0]]
        options += [np.arange(19)] * (pattern == Band())  # across two texts
        positions.append(options[chance.integers(len(options))])
    positions[-1] = positions[-1] if len(positions[-1]) else np.arange(1)

    def with_gaps(lengths, filling):
        room = lengths + chance.integers(3, size=len(lengths)) * chance.integers(2)
        per_row = np.zeros(room.sum() + chance.integers(3), np.int64)
        per_row[spans(offsets(room), lengths)] = filling
        return Layout(offsets(room), lengths, per_row, np.arange(len(lengths)) + 7)

    return Case(
        with_gaps(np.array([len(each) for each in positions]), np.concatenate(positions)),
        with_gaps(key_lengths, -1),
        Scores(choose(st.integers(1, 3)), 0.2, pattern, seed=choose(st.sampled_from(seeds))),
        head_width=choose(st.sampled_from([16, 32])),
        rate=choose(st.sampled_from([0, 0.25])),
        reach=choose(st.sampled_from([None, 3, 40])),
        relative=choose(st.sampled_from([None, (True, True), (True, False), (False, True)])) if relative else None,
    )


def dense(query, key, value, queries, keys, scores, drop, slots):
    """Every pair of each sequence, from the definitions."""
    output, pattern = torch.zeros_like(query), scores.pattern
    for sequence, length in enumerate(keys.lengths):
        rows = queries.starts[sequence] + np.arange(queries.lengths[sequence])
        key_rows = keys.starts[sequence] + np.arange(length)
        q, k, v = (x.unflatten(1, (scores.heads, -1)) for x in (query[rows], key[key_rows], value[key_rows]))
        mine, theirs = torch.tensor(queries.positions[rows])[:, None], torch.arange(length)
        distance, logits = theirs - mine, torch.einsum("qhc,khc->qkh", q, k)
        if scores.relative:
            table_rows = scores.relative.rows[distance.clamp(-15, 15) + 15]
            for table, content in ((scores.relative.keys, q[:, None]), (scores.relative.queries, k[None])):
                if table is not None:
                    logits = logits + (table.unflatten(1, (scores.heads, -1))[table_rows] * content).sum(-1)
        logits = logits * scores.scale
        if scores.bias is not None:
            reach = len(scores.bias) // 2
            logits = logits + scores.bias[distance.clamp(-reach, reach) + reach]
        counts = torch.ones(distance.shape)
        sparse = isinstance(pattern, Blocks) and length > (5 + 2 * pattern.random) * pattern.size
        if sparse:
            own, other, last = mine // pattern.size, theirs // pattern.size, (length - 1) // pattern.size
            seen = (other == 0) | (other == last) | ((own - other).abs() <= 1)
            counts = torch.where((own == 0) | (own == last), counts, seen + (other == 0) * pattern.random)
        elif isinstance(pattern, Band):
            counts *= True if pattern.before is None else distance >= -pattern.before
            counts *= True if pattern.after is None else distance <= pattern.after
        weights = (logits + counts.log()[..., None]).softmax(1)
        if drop and not sparse:
            channels = torch.arange(length * scores.heads).view(length, scores.heads)
            weights = weights * (draw(torch.tensor(drop.keys[rows])[:, None, None], channels) >= drop.threshold)
            weights = weights * drop.gain
        output[rows] = torch.einsum("qkh,khc->qhc", weights, v).flatten(1)
    return output


def assert_all_close(ours, reference, tolerance):
    """Inputs are of size 1, and some gradients are exactly 0, so the scale is never taken below 1."""
    for mine, theirs in zip(ours, reference, strict=True):
        torch.testing.assert_close(mine.float(), theirs, rtol=0, atol=tolerance * max(1, theirs.abs().max().item()))


def whole(lengths, scores, **options):
    layout = Layout.packed(np.array(lengths))
    return Case(layout, layout, scores, **options)


@seeded
@given(cases(relative=True))
def test_plain_attention_is_the_dense_computation(case):
    expected = case.run(dense)
    assert_all_close(case.run(plain.attend), expected, 2e-5)
    assert_all_close(case.run(plain.attend, training=False, pooled=True), expected[:1], 2e-5)


@both_precisions
@seeded
@given(cases(seeds=(None, 5)), st.booleans())
def test_compiled_attention_is_its_twin(dtype, tolerance, case, pooled):
    expected = case.run(plain.attend)
    assert_all_close(case.run(compiled.attend, dtype), expected, tolerance)
    assert_all_close(case.run(compiled.attend, dtype, training=False, pooled=pooled), expected[:1], tolerance)


@both_twins
@pytest.mark.parametrize("pattern", [Band(), CAUSAL])
def test_a_sequence_of_many_tiles_and_grids(attend, pattern, monkeypatch):
    monkeypatch.setattr(plain, "_MOST_SCORES", 100_000)
    case = whole([1100], Scores(1, 0.2, pattern), reach=9)
    assert_all_close(case.run(attend), case.run(dense), 1e-4)


@pytest.mark.parametrize("rate", [0, 0.25])
def test_plain_attention_in_bf16(rate):
    case = whole([50, 9], Scores(2, 0.1, Band(20, 3)), rate=rate, reach=5, relative=(True, True))
    assert_all_close(case.run(plain.attend, torch.bfloat16), case.run(dense), 3e-2)


@both_twins
@pytest.mark.parametrize("length", [73, 80, 131])  # the shortest that is sparse; whole blocks; a short last one
def test_blocks_are_those_of_transformers(attend, length):
    from transformers import BigBirdConfig, BigBirdModel
    from transformers.models.big_bird.modeling_big_bird import BigBirdBlockSparseAttention

    torch.manual_seed(0)
    config = BigBirdConfig(hidden_size=32, num_attention_heads=2, block_size=8, num_random_blocks=2)
    reference = BigBirdBlockSparseAttention(config).eval()
    states = torch.randn(1, length + -length % 8, 32) * 2
    real = (torch.arange(states.shape[1]) < length).float()[None]
    blocked, band, from_mask, to_mask = BigBirdModel.create_masks_for_block_sparse_attn(real, 8)
    expected = reference(states, band, from_mask, to_mask, blocked, blocked)[0][0, :length]
    projected = (linear(states[0, :length]) for linear in (reference.query, reference.key, reference.value))
    layout = Layout.packed(np.array([length]))
    assert_all_close([attend(*projected, layout, layout, Scores(2, 0.25, Blocks(8, 2)))], [expected], 2e-5)


def test_random_blocks_are_new_ones_and_follow_the_seed_and_the_sequence():
    def seen(lengths, identities, seed):
        """The last sequence's (query block, key block) counts."""
        layout = Layout.packed(np.array(lengths), np.array(identities))
        tiles = tile(layout, layout, Blocks(4, 3), seed, height=4)
        ranges = tiles.ranges[tiles.sequences == len(lengths) - 1]
        return np.array([np.bincount(spans(*each.T), minlength=48)[::4] for each in ranges])

    fixed, drawn = seen([48], [3], None), np.array([seen([48], [3], seed) for seed in range(60)])
    assert drawn.max() == 1 and (drawn >= fixed).all()
    assert ((drawn - fixed).sum(2)[:, 1:-1] == 3).all()
    assert drawn.any(0).all()
    assert (seen([90, 48], [8, 3], 0) == drawn[0]).all()
    assert (seen([48], [4], 0) != drawn[0]).any()


@pytest.mark.parametrize("height", [16, 64])
def test_patterns_skip_the_work(height):
    def pairs(length, pattern, seed=None):
        layout = Layout.packed(np.array([length]))
        tiles = tile(layout, layout, pattern, seed, height)
        return int(tiles.heights @ tiles.widths)

    for pattern, seed in [(Band(255, 0), None), (Band(64, 64), None), (Blocks(64, 3), None), (Blocks(64, 3), 1)]:
        short, medium, long = (pairs(length, pattern, seed) for length in (1024, 2048, 4096))
        assert long - medium == 2 * (medium - short)
        assert long < 5 * short
    assert pairs(4096, CAUSAL) < 0.51 * pairs(4096, Band())


@both_twins
@pytest.mark.parametrize("first_query", [0, 19])  # a prompt, and a step of decoding
@pytest.mark.parametrize("spoilt", range(3))
@torch.no_grad()
def test_a_nan_is_not_swallowed_nor_passed_to_another_sequence(attend, first_query, spoilt):
    keys = Layout.packed(np.array([20, 20, 3]))
    queries = keys.select(np.flatnonzero(keys.positions >= first_query))
    inputs = [torch.ones(queries.rows, 16), torch.ones(43, 16), torch.ones(43, 16)]
    last = queries.lengths[0] - 1
    inputs[spoilt][5 if spoilt else last] = torch.nan
    output = attend(*inputs, queries, keys, Scores(1, 1.0, CAUSAL))
    assert output[last].isnan().all()
    assert output[last + 1 :].isfinite().all()


@both_twins
def test_a_masked_key_has_no_weight_at_all(attend):
    layout, x, value = Layout.packed(np.array([8])), torch.ones(8, 16), torch.zeros(8, 16)
    value[-1] = 1e30
    assert not attend(x, x, value, layout, layout, Scores(1, 1.0, CAUSAL))[:-1].any()


@both_twins
@pytest.mark.parametrize("training", [False, True])
def test_a_batch_with_no_queries(attend, training):
    keys, x = Layout.packed(np.array([8])), torch.ones(8, 16)
    with torch.set_grad_enabled(training):
        assert attend(x[:0], x, x, keys.select(np.arange(0)), keys, Scores(1, 1.0)).shape == (0, 16)


@torch.no_grad()
def test_beams_share_the_rows_of_a_pool_that_is_a_view():
    torch.manual_seed(0)
    query, (key, value) = torch.randn(2, 32), torch.randn(9, 64).chunk(2, dim=1)
    keys, slots = Layout.packed(np.array([4, 4])), np.array([7, 2, 5, 0, 7, 2, 5, 8])
    arguments = keys.select(np.array([3, 7])), keys, Scores(2, 0.2, CAUSAL), None
    expected = dense(query, key[slots], value[slots], *arguments, None)
    assert_all_close([compiled.attend(query, key, value, *arguments, slots)], [expected], 2e-5)
