"""Starting a word table from static vectors."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from polyseme.checkpoint.description import Description
from polyseme.errors import ModelError
from polyseme.layers.run import Run
from polyseme.networks.loading import load_network
from polyseme.packing import Batch
from polyseme.reports.terminal import say
from polyseme.text.tokenizer import Tokenizer


@torch.no_grad()
def seed_table(table: Tensor, tokenizer: Tokenizer, vectors: Description) -> None:
    """The rows of whole words take their vectors, on the table's own scale. The others stay as they are."""
    words, own = tokenizer.words(), vectors.tokenizer.opened()
    assert own.lexicon
    ids = np.array(list(map(own.lexicon.number, words.values())), np.int64)
    found = load_network(vectors)[0].backbone(replace(Batch.of([ids]), inputs=own.inputs(ids)), Run())
    if not (is_known := found.any(1)).any():
        raise ModelError(f"{vectors.name} has none of the model's words. Pass --vectors in the text's language.")
    found, rows = found[is_known], torch.tensor(list(words))[is_known]
    if found.shape[1] > table.shape[1]:  # the directions that hold the most of them
        found = found @ torch.linalg.eigh(found.T @ found).eigenvectors[:, -table.shape[1] :]
    table[rows, -found.shape[1] :] = found * (table.square().mean() / found.square().mean()).sqrt()
    say(f"{len(rows):,} of the {len(table):,} rows of the word table start from {vectors.name}.")
