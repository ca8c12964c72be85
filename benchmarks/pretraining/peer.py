"""Tuned transformers: text joined into full blocks, bf16 where native, fused AdamW, no dropout."""

import numpy as np
import torch
import transformers

from polyseme.data.corpora import read_corpus
from polyseme.kernels.hardware import has_native_bf16

CONTEXT = 128
KINDS = {"clm": transformers.AutoModelForCausalLM, "mlm": transformers.AutoModelForMaskedLM}


def blocks(files, tokenizer, objective):
    """(blocks, CONTEXT) ids, as run_clm.py and run_mlm.py make them."""
    texts = [text for source in read_corpus(files, {}) for (text,) in source.documents()]
    end = tokenizer.eos_token_id if objective == "clm" else tokenizer.sep_token_id
    ids = np.concatenate([[*each, end] for each in tokenizer(texts, add_special_tokens=False)["input_ids"]])
    room = CONTEXT - 2 * (objective == "mlm")
    rows = torch.tensor(ids[: len(ids) // room * room]).view(-1, room)
    if objective == "clm":
        return rows
    return torch.cat([torch.full((len(rows), 1), tokenizer.cls_token_id), rows, torch.full((len(rows), 1), end)], 1)


def collator(tokenizer, objective):
    if objective == "clm":
        return lambda rows: {"input_ids": rows, "labels": rows}
    masking, specials = transformers.DataCollatorForLanguageModeling(tokenizer), torch.tensor(tokenizer.all_special_ids)

    def masked(rows):
        ids, labels = masking.torch_mask_tokens(rows.clone(), special_tokens_mask=torch.isin(rows, specials))
        return {"input_ids": ids, "labels": labels}

    return masked


def start(like, objective, files, batch_size, lr, device="cpu"):
    """A new model with the config and tokenizer of the folder `like`, and the function that takes one step."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(like)
    model = KINDS[objective].from_config(transformers.AutoConfig.from_pretrained(like, use_cache=False))
    model, bf16 = model.to(device).train(), device == "cuda" or has_native_bf16()
    rows, collate = blocks(files, tokenizer, objective), collator(tokenizer, objective)
    optimizer = torch.optim.AdamW(model.parameters(), lr, betas=(0.9, 0.98), fused=True)

    def batches():
        while True:
            yield from torch.randperm(len(rows))[: len(rows) // batch_size * batch_size].split(batch_size)

    def step(share_of_rate=1.0, order=batches()):  # noqa: B008
        optimizer.param_groups[0]["lr"] = lr * share_of_rate
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            loss = model(**{name: each.to(device) for name, each in collate(rows[next(order)]).items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return model, step


@torch.no_grad()
def held_out_loss(model, like, objective, file):
    """Both sides' models are scored by transformers in fp32, on the same blocks and masks."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(like)
    torch.manual_seed(1)
    rows = blocks([file], tokenizer, objective)
    batches = map(collator(tokenizer, objective), rows[torch.randperm(len(rows))[:768]].split(32))
    return float(np.mean([model.eval()(**batch).loss.item() for batch in batches]))
