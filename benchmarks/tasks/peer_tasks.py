"""Each task as the example scripts of transformers and sentence-transformers set it up."""

import math

import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from benchmarks.tasks.sets import joined

IGNORED = -100
WINDOW, STRIDE, LONGEST_ANSWER = 384, 128, 30


class Task:
    head = transformers.AutoModelForSequenceClassification

    def __init__(self, checkpoint, _rows, **config):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self.network = self.head.from_pretrained(checkpoint, dtype=torch.float32, **config)

    def encode(self, *texts, **options):
        return self.tokenizer(*texts, padding=True, return_tensors="pt", **options)

    def inputs(self, rows):
        keys = ["text"] if "text" in rows[0] else ["sentence1", "sentence2"]
        return self.encode(*(_column(rows, key) for key in keys), truncation=True)

    def lengths(self, rows):
        return self.inputs(rows)["attention_mask"].sum(1).tolist()

    def examples(self, rows):
        return rows

    def loss(self, rows):
        return self.network(**self.inputs(rows), labels=torch.tensor([self.target(row) for row in rows])).loss

    def logits(self, rows):
        return self.network(**self.inputs(rows)).logits.float()

    def gathered(self, predictions):
        return predictions

    def save(self, out):
        self.network.save_pretrained(out)
        self.tokenizer.save_pretrained(out)


class Classify(Task):
    def __init__(self, checkpoint, rows):
        self.names = sorted(set(_column(rows, "label")))
        super().__init__(checkpoint, rows, num_labels=len(self.names))

    def target(self, row):
        return self.names.index(row["label"])

    def predict(self, rows):
        return [self.names[at] for at in self.logits(rows).argmax(1)]


class Multilabel(Task):
    def __init__(self, checkpoint, rows):
        self.names = sorted(set().union(*_column(rows, "labels")))
        super().__init__(checkpoint, rows, num_labels=len(self.names), problem_type="multi_label_classification")

    def target(self, row):
        return [float(name in row["labels"]) for name in self.names]

    def predict(self, rows):
        chances = [dict(zip(self.names, each, strict=True)) for each in self.logits(rows).sigmoid().tolist()]
        return [([name for name in each if each[name] > 0.5], each) for each in chances]


class Regress(Task):
    def __init__(self, checkpoint, rows):
        super().__init__(checkpoint, rows, num_labels=1)

    def target(self, row):
        return row["score"]

    def predict(self, rows):
        return self.logits(rows)[:, 0].tolist()


class Choose(Task):
    head = transformers.AutoModelForMultipleChoice

    def inputs(self, rows):
        pairs = self.encode([(row["context"], choice) for row in rows for choice in row["choices"]])
        return {key: value.unflatten(0, (len(rows), -1)) for key, value in pairs.items()}

    def target(self, row):
        return row["label"]

    def predict(self, rows):
        return self.logits(rows).argmax(1).tolist()


class Tag(Task):
    """A word's tag is on its first piece. Where characters are tagged, a piece has its first character's."""

    head = transformers.AutoModelForTokenClassification

    def __init__(self, checkpoint, rows):
        self.names = sorted(set().union(*_column(rows, "tags")))
        super().__init__(checkpoint, rows, num_labels=len(self.names))

    def loss(self, rows):
        inputs, firsts = self.first_pieces(rows)
        labels = torch.full_like(inputs["input_ids"], IGNORED)
        for at, row in enumerate(rows):
            for piece, token, _, _ in firsts[at]:
                labels[at, piece] = self.names.index(row["tags"][token])
        return self.network(**inputs, labels=labels).loss

    def predict(self, rows):
        inputs, firsts = self.first_pieces(rows)
        best = self.network(**inputs).logits.argmax(2).tolist()
        return [
            _spans([(self.names[tags[piece]], start, end) for piece, _, start, end in pieces])
            for tags, pieces in zip(best, firsts, strict=True)
        ]

    def inputs(self, rows):
        return self.encode([joined(row["tokens"])[0] for row in rows])

    def first_pieces(self, rows):
        """The inputs, and for each row its tagged pieces as (piece, token, start, end)."""
        texts, places = zip(*(joined(row["tokens"]) for row in rows), strict=True)
        inputs, firsts = self.encode(list(texts), return_offsets_mapping=True), []
        for at, offsets in enumerate(inputs.pop("offset_mapping").tolist()):
            tokens, pieces, found = {start: token for token, (start, _) in enumerate(places[at])}, inputs.tokens(at), []
            for piece, (start, end) in enumerate(offsets):
                start = end - len(texts[at][start:end].lstrip())
                if start < end and pieces[piece] != "▁" and start in tokens:
                    token = tokens.pop(start)
                    found.append((piece, token, start, max(end, places[at][token][1])))
            firsts.append(found)
        return inputs, firsts


class Answer(Task):
    head = transformers.AutoModelForQuestionAnswering

    def windows(self, rows):
        """The inputs; and for each window its row, and the start and end of each of the context's pieces."""
        inputs = self.encode(
            _column(rows, "question"),
            _column(rows, "context"),
            truncation="only_second",
            max_length=WINDOW,
            stride=STRIDE,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        places = [
            {piece: offsets[piece] for piece, side in enumerate(inputs.sequence_ids(at)) if side == 1}
            for at, offsets in enumerate(inputs.pop("offset_mapping").tolist())
        ]
        return inputs, inputs.pop("overflow_to_sample_mapping").tolist(), places

    def loss(self, rows):
        inputs, owners, places = self.windows(rows)
        starts, ends = torch.tensor([self.target(rows[at], each) for at, each in zip(owners, places, strict=True)]).T
        return self.network(**inputs, start_positions=starts, end_positions=ends).loss

    def target(self, row, places):
        start = row["answers"]["answer_start"][0]
        end = start + len(row["answers"]["text"][0])
        before = [piece for piece, (first, _) in places.items() if first <= start]
        after = [piece for piece, (_, last) in places.items() if last >= end]
        return (before[-1], after[0]) if before and after else (0, 0)

    def predict(self, rows):
        inputs, owners, places = self.windows(rows)
        output, best = self.network(**inputs), [(-math.inf, "")] * len(rows)
        for window, at in enumerate(owners):
            pieces, offsets = list(places[window]), list(places[window].values())
            sums = output.start_logits[window, pieces, None].float() + output.end_logits[window, pieces].float()
            allowed = torch.ones_like(sums, dtype=torch.bool).triu().tril(LONGEST_ANSWER - 1)
            first, last = divmod(int(sums.masked_fill(~allowed, -math.inf).argmax()), len(pieces))
            text = rows[at]["context"][offsets[first][0] : offsets[last][1]]
            best[at] = max(best[at], (float(sums[first, last]), text))
        return [text for _, text in best]


class Seq2seq(Task):
    head = transformers.AutoModelForSeq2SeqLM

    def loss(self, rows):
        inputs = self.encode(_column(rows, "source"), text_target=_column(rows, "target"))
        inputs["labels"][inputs["labels"] == self.tokenizer.pad_token_id] = IGNORED
        return self.network(**inputs).loss

    def predict(self, rows):
        written = self.network.generate(**self.encode(_column(rows, "source")), max_new_tokens=128, num_beams=1)
        return self.tokenizer.batch_decode(written, skip_special_tokens=True)


class Language(Task):
    head = transformers.AutoModelForCausalLM

    def examples(self, rows):
        prompts = self.tokenizer([row["prompt"] + "\n" for row in rows])["input_ids"]
        completions = self.tokenizer(_column(rows, "completion"))["input_ids"]
        return [
            (prompt, [*rest, self.tokenizer.eos_token_id]) for prompt, rest in zip(prompts, completions, strict=True)
        ]

    def padded(self, examples):
        """Padding comes last, where a causal model's real tokens cannot see it."""
        ids = [torch.tensor(prompt + rest) for prompt, rest in examples]
        labels = [torch.tensor([IGNORED] * len(prompt) + rest) for prompt, rest in examples]
        return pad_sequence(ids, batch_first=True), pad_sequence(labels, batch_first=True, padding_value=IGNORED)

    def loss(self, examples):
        ids, labels = self.padded(examples)
        return self.network(ids, labels=labels, use_cache=False).loss

    def predict(self, rows):
        ids, labels = self.padded(self.examples(rows))
        scored = labels[:, 1:] != IGNORED
        logits = self.network(ids, use_cache=False).logits[:, :-1][scored]
        return cross_entropy(logits.float(), labels[:, 1:][scored], reduction="none").tolist()

    def gathered(self, losses):
        return math.exp(sum(losses) / len(losses))


class Embed(Task):
    def __init__(self, checkpoint, rows):
        from sentence_transformers import SentenceTransformer  # slow to import, and the other tasks are timed
        from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

        self.network = SentenceTransformer(checkpoint, device="cpu")
        self.judge = CosineSimilarityLoss(self.network)
        self.top = max(_column(rows, "score"))

    def loss(self, rows):
        sides = [self.network.preprocess(_column(rows, key)) for key in ("sentence1", "sentence2")]
        return self.judge(sides, torch.tensor(_column(rows, "score")) / self.top)

    def predict(self, rows):
        sides = (self.network.encode(_column(rows, key), convert_to_tensor=True) for key in ("sentence1", "sentence2"))
        return torch.cosine_similarity(*sides).tolist()

    def save(self, out):
        self.network.save(out, create_model_card=False)


TASKS = {
    "classify": Classify,
    "multilabel": Multilabel,
    "regress": Regress,
    "tag": Tag,
    "answer": Answer,
    "choose": Choose,
    "seq2seq": Seq2seq,
    "embed": Embed,
    "lm": Language,
}


def _column(rows, key):
    return [row[key] for row in rows]


def _spans(tagged):
    spans, before = [], "O"
    for tag, start, end in tagged:
        if tag.startswith("I") and tag[2:] == before[2:]:
            spans[-1][1] = end
        elif tag != "O":
            spans.append([start, end, tag[2:]])
        before = tag
    return spans
