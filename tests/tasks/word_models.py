"""Small models whose words' vectors are known."""

import numpy as np
import pytest
import torch

import polyseme
from polyseme.catalog import FAMILIES
from polyseme.checkpoint.vectors import Vectors, write_model, write_vectors_model
from polyseme.networks.initialising import initialise
from polyseme.networks.network import Network
from polyseme.text.lexicon import Lexicon


def static(folder, words, width=4):
    """Ours, and gensim's of the same vectors."""
    theirs = pytest.importorskip("gensim.models").KeyedVectors(width)
    table = np.random.default_rng(0).normal(size=(len(words), width)).astype(np.float32)
    theirs.add_vectors(words, table)
    write_vectors_model(folder, FAMILIES["word2vec"], Vectors(words, table))
    return polyseme.load(folder), theirs


def elmo(folder, words):
    family, lexicon = FAMILIES["elmo"], Lexicon.of(words, "kept", framed=True)
    config = {**family.config("tiny"), "vocab_size": lexicon.size}
    initialise(network := Network(family.spec(config)), torch.Generator())
    write_model(folder, family, config, lexicon, network.state_dict())
    return polyseme.load(folder, precision="fp32")
