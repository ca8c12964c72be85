"""CTranslate2. It has no classifier heads, so transformers' own runs on its states."""

from functools import partial

import numpy as np

from benchmarks import store
from benchmarks.machine import threads
from benchmarks.peers.batching import batched, finished
from benchmarks.peers.tuning import at_best, in_streams


def export(job, _precision):
    """It quantises as it loads."""
    return store.folder(f"ctranslate2/{job.name}", _convert, job.model)


def entry(job, precision):
    def load(streams):
        options = {"compute_type": {"fp32": "float32", "int8": "int8"}[precision]}
        options |= {"inter_threads": streams, "intra_threads": threads() // streams}
        make = _writer if job.verb == "generate" else _encoder
        return batched(job, make(job, str(export(job, precision)), options), streams)

    sizes = (8, 16, 32) if job.verb == "generate" else None
    return at_best(f"ctranslate2 {precision}", job, in_streams(job, load), sizes)


def _encoder(job, folder, options):
    import ctranslate2

    encoder, head = ctranslate2.Encoder(folder, **options), _head(job) if job.verb == "predict" else None

    def forward(batch):
        output = encoder.forward_batch([each.ids for each in batch.encodings])
        mask = batch.inputs()["attention_mask"].astype(np.float32)
        return finished(job.verb, head(output) if head else np.asarray(output.last_hidden_state), mask)

    return forward


def _head(job):
    import torch
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    from benchmarks.peers.transformers import load

    torch.set_num_threads(1)  # a second pool would fight the engine's
    network = load(job).requires_grad_(False)
    network.base_model.forward = lambda input_ids, **_: input_ids  # the engine's output is passed in their place

    def head(output):
        given = (each for each in (output.last_hidden_state, output.pooler_output) if each is not None)
        return network(BaseModelOutputWithPooling(*(torch.from_numpy(np.asarray(each)) for each in given)))[0].numpy()

    return head


def _writer(job, folder, options):
    import ctranslate2
    from transformers import AutoConfig

    count, two_stacks = job.new_tokens, AutoConfig.from_pretrained(job.model).is_encoder_decoder
    if two_stacks:
        lengths = {"min_decoding_length": count, "max_decoding_length": count}
        write = partial(ctranslate2.Translator(folder, **options).translate_batch, **lengths)
    else:
        lengths = {"min_length": count, "max_length": count, "include_prompt_in_result": False}
        write = partial(ctranslate2.Generator(folder, **options).generate_batch, **lengths)

    def forward(batch):
        prompts = [list(map(job.tokenizer.id_to_token, each.ids)) for each in batch.encodings]
        results = write(prompts, beam_size=job.beams)
        written = [(each.hypotheses if two_stacks else each.sequences)[0] for each in results]
        assert set(map(len, written)) == {count}, "It must write as much as the others."
        return job.tokenizer.decode_batch([list(map(job.tokenizer.token_to_id, each)) for each in written])

    return forward


def _convert(folder, model):
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(str(folder), force=True)
