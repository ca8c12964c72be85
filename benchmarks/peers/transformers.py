"""transformers. Stock is fp32 in batches of 32 as they come; tuned is sorted by length, at its best batch size."""

from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.peers.batching import batched, finished, padded
from benchmarks.peers.tuning import at_best

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
_HEADS = {"embed": "AutoModel", "answer": "AutoModelForQuestionAnswering"}
_HEADS |= dict.fromkeys(["predict", "rank", "evaluate"], "AutoModelForSequenceClassification")
_LONGEST_ANSWER = 30  # tokens


def entry(job, precision):
    if job.verb == "generate":  # few rows at a time are not always faster in bf16
        ways = {each: partial(caller, job, each) for each in sorted({precision, "fp32"})}
        return at_best("transformers", job, ways, (16, 32) if job.device == "cpu" else (32,))
    return at_best("transformers", job, {precision: partial(caller, job, precision)})


def stock(job, precision):
    return job.entry(partial(caller(job, precision, by_length=False), size=32))


def reference(job):
    return caller(job, "fp32")(job.texts, size=16)


def caller(job, precision, by_length=True):
    if job.verb in _PIPELINES:
        return batched(job, _piped(job, precision))
    network = load(job, precision)
    forward = partial(_FORWARDS.get(job.verb, _encoded), job, network)
    call = batched(job, torch.inference_mode()(forward), by_length=by_length)
    return partial(_evaluated, job, network, call) if job.verb == "evaluate" else call


def load(job, precision="fp32"):
    """With SDPA wherever the family has it, which is transformers' default."""
    if not (head := _HEADS.get(job.verb)):
        two_stacks = transformers.AutoConfig.from_pretrained(job.model).is_encoder_decoder
        head = "AutoModelForSeq2SeqLM" if two_stacks else "AutoModelForCausalLM"
    return getattr(transformers, head).from_pretrained(job.model, dtype=DTYPES[precision]).to(job.device)


def _tensors(job, arrays):
    return {name: torch.from_numpy(array).to(job.device) for name, array in arrays.items()}


def _inputs(job, network, batch):
    arrays = batch.inputs()
    if isinstance(batch.texts[0], tuple) and getattr(network.config, "type_vocab_size", 0) > 1:
        arrays["token_type_ids"] = padded([each.type_ids for each in batch.encodings])["input_ids"]
    return _tensors(job, arrays)


def _encoded(job, network, batch):
    inputs = _inputs(job, network, batch)
    output = network(**inputs)[0].float()
    results = output[:, 0] if job.verb == "rank" else finished(job.verb, output, inputs["attention_mask"].float())
    return results.cpu().numpy()


def _answers(job, network, batch):
    output, answers = network(**_inputs(job, network, batch)), []
    for (_, context), encoding, starts, ends in zip(*batch, output.start_logits, output.end_logits, strict=True):
        places = [place for place, side in enumerate(encoding.sequence_ids) if side == 1]
        scores = (starts[places, None].float() + ends[places].float()).exp().triu().tril(_LONGEST_ANSWER - 1)
        first, last = (encoding.offsets[places[at]] for at in divmod(int(scores.argmax()), len(places)))
        answers.append(context[first[0] : last[1]])
    return answers


def _logprobs(job, network, batch):
    """Each text's sum and count. Of a pair, the second text's."""
    if network.config.is_encoder_decoder:
        sides = ([each.ids for each in job.encode(list(side))] for side in zip(*batch.texts, strict=True))
        inputs, targets = (_tensors(job, padded(side)) for side in sides)
        ids, mask = targets.values()
        start = torch.full_like(ids[:, :1], network.config.decoder_start_token_id)
        logits = network(**inputs, decoder_input_ids=torch.cat([start, ids[:, :-1]], 1), use_cache=False).logits
    else:
        start = getattr(network.config, "bos_token_id", None)
        inputs = _tensors(job, padded([[start] * (start is not None) + each.ids for each in batch.encodings]))
        ids, mask = (each[:, 1:] for each in inputs.values())
        logits = network(**{name: each[:, :-1] for name, each in inputs.items()}, use_cache=False).logits
    losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), ids.flatten(), reduction="none")
    return torch.stack([-(losses.view_as(mask) * mask).sum(1), mask.sum(1)], 1).cpu().numpy()


def _generated(job, network, batch):
    inputs = _tensors(job, batch.inputs(left=not network.config.is_encoder_decoder))
    lengths = {"min_new_tokens": job.new_tokens, "max_new_tokens": job.new_tokens}
    ids = network.generate(**inputs, **lengths, num_beams=job.beams, do_sample=False, pad_token_id=0)
    return job.tokenizer.decode_batch(ids[:, -job.new_tokens :].tolist())


def _evaluated(job, network, call, texts, size):
    from sklearn.metrics import classification_report

    predicted = [network.config.id2label[int(each)] for each in call(texts, size)]
    return classification_report([job.labels[text] for text in texts], predicted, output_dict=True, zero_division=0)


def _piped(job, precision):
    task, options, read = _PIPELINES[job.verb]
    pipe = transformers.pipeline(task, job.model, dtype=DTYPES[precision], device=job.device, **options)
    classes = {"candidate_labels": list(job.classes)} if job.classes else {}

    def forward(batch):
        results = pipe(batch.texts, batch_size=len(batch.texts) * max(1, len(job.classes)), **classes)
        return map(read, [results] if job.verb == "fill" and np.ndim(results) == 1 else results)  # it unwraps one

    return forward


def _spans(entities):
    return [(each["start"], each["end"], each["entity_group"]) for each in entities]


_FORWARDS = {"answer": _answers, "logprob": _logprobs, "generate": _generated}
_PIPELINES = {  # the task, its options, and what is compared of each result
    "tag": ("token-classification", {"aggregation_strategy": "first"}, _spans),
    "fill": ("fill-mask", {}, lambda candidates: candidates[0]["token_str"].strip()),
    "zero-shot": ("zero-shot-classification", {}, lambda result: result["labels"][0]),
}
