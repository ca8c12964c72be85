"""Steps of fine-tuning on the same SST-2 sentences, in batches of 32, with every layer trained."""

import numpy as np
import torch

from benchmarks.data import sst2
from benchmarks.race import Entry

BATCH, STEPS, LR = 32, 10, 2e-5
GROUP = 50  # batches that transformers' length-grouped sampler sorts together


def length_grouped():
    """Batches from across one sorted group, so that they hold no more padding than a whole epoch's would."""
    from transformers import AutoTokenizer

    texts, labels = sst2("train")
    lengths = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")(texts, return_length=True)["length"]
    group = sorted(np.random.default_rng(0).permutation(len(texts))[: GROUP * BATCH], key=lengths.__getitem__)
    rows = np.reshape(group, (GROUP, BATCH))[GROUP // STEPS // 2 :: GROUP // STEPS].ravel()
    return [texts[row] for row in rows], [labels[row] for row in rows]


def polyseme(model, texts, labels, device="cpu"):
    from polyseme.checkpoint.description import Description
    from polyseme.kernels.hardware import choose_kernels
    from polyseme.networks.starting import new_network
    from polyseme.objectives.sequences import SequenceObjective, one_class
    from polyseme.training.schedule import Schedule
    from polyseme.training.trainer import Trainer
    from polyseme.training.vocabulary import Narrowing

    start, kernels, texts = Description.read(model), choose_kernels(device=device), [(text,) for text in texts]
    network = new_network(start, start.for_task("classify", "sequence", ["0", "1"]), seed=0).to(kernels.device)
    whole_set = start.tokenizer.encode([(text,) for text in sst2("train")[0]])  # its rows are trained, as in a real run
    Narrowing(network, whole_set.inputs["ids"]).__enter__()
    objective = SequenceObjective(network, encoded := start.tokenizer.encode(texts), np.array(labels), one_class)
    trainer = Trainer(objective, Schedule(10 * STEPS, BATCH, LR, 0), kernels)
    trainer.advance()

    def run():
        start.tokenizer.encode(texts)  # a real run does this once, not in every epoch
        trainer.step += -trainer.step % STEPS  # whole epochs, so that each sentence comes once
        return np.mean([trainer.advance() for _ in range(STEPS)])

    return Entry(run, int(encoded.lengths.sum()), kernels.precision)


def transformers(model, texts, labels, tuned, bf16, device="cpu"):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForSequenceClassification.from_pretrained(model).to(device).train()
    optimizer = torch.optim.AdamW(network.parameters(), lr=LR, fused=tuned)
    order = np.arange(len(texts)) if tuned else np.random.default_rng(0).permutation(len(texts))
    batches = order.reshape(STEPS, BATCH)

    def step(rows):
        inputs = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt").to(device)
        with torch.autocast(device, torch.bfloat16, enabled=tuned and bf16):
            loss = network(**inputs, labels=torch.tensor([labels[row] for row in rows], device=device)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    step(batches[-1])
    shuffled = np.random.default_rng(0).permutation(batches)
    tokens = sum(tokenizer(texts, return_length=True)["length"])
    return Entry(lambda: np.mean([step(rows) for rows in shuffled]), tokens, "bf16" if tuned and bf16 else "fp32")
