import random

import pytest
from tokenizers import Tokenizer, decoders, models

from polyseme.text.lookup import Lookup
from polyseme.text.pipeline import Pipeline
from tests.text.comparisons import SINGLES, load, streamed

KINDS = ["bert", "byte-bpe", "gpt1", "t5", "xlm", "ctrl", "m2m-100", "marian"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_pieces_join_to_the_decoded_text(stand_in, kind):
    tokenizer, chance = load(stand_in(kind)[0]), random.Random(0)
    real = [index for ids in tokenizer.pieces(SINGLES) for index in ids.tolist()]
    blank = [index for index in range(tokenizer.size) if not tokenizer.decode([index]).strip()]
    for _ in range(300):
        start = chance.randrange(len(real))
        ids = real[start : start + 12] + chance.choices(range(tokenizer.size + 5), k=8)
        ids += chance.choices(blank, k=chance.randrange(8)) + chance.choices(real, k=chance.randrange(6))
        ids = ids[chance.randrange(len(ids)) :]
        assert "".join(streamed(tokenizer, ids)) == tokenizer.decode(ids)


@pytest.mark.parametrize("kind", KINDS)
def test_new_text_reads_on_from_the_prompt(stand_in, kind):
    tokenizer = load(stand_in(kind)[0])
    (ids,) = tokenizer.pieces(["the film was very good and the cat sat"])
    for cut in range(len(ids) + 1):
        prompt = tokenizer.decode(ids[:cut]).removesuffix("@@")
        assert prompt + "".join(streamed(tokenizer, ids[cut:], ids[:cut])) == "the film was very good and the cat sat"


def test_a_character_comes_whole_and_at_once(stand_in):
    tokenizer = load(stand_in("byte-bpe")[0])
    (ids,) = tokenizer.pieces(["똠😀"])
    assert [piece for piece in streamed(tokenizer, ids) if piece] == ["똠", "😀"]
    assert streamed(tokenizer, ids)[-2:] == ["😀", ""]
    assert streamed(tokenizer, ids[:-1])[-2:] == ["", "\ufffd"]
    assert "".join(streamed(tokenizer, ids[1:], ids[:1])) == "똠😀"


def test_a_replacement_character_that_ends_the_prompt_is_not_new(stand_in):
    tokenizer = load(stand_in("byte-bpe")[0])
    prompt, ids = tokenizer.pieces(["a\ufffd", " cat"])
    assert "".join(streamed(tokenizer, ids, prompt)) == " cat"
    assert streamed(tokenizer, [], prompt) == [""]


def test_pieces_that_stand_for_bytes(tmp_path):
    pieces = ["a", *(f"<0x{byte:02X}>" for byte in range(256))]
    backend = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, [], byte_fallback=True))
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    backend.save(str(tmp_path / "tokenizer.json"))
    tokenizer = load(tmp_path)
    assert "".join(streamed(tokenizer, tokenizer.pieces(["한국어a공부"])[0])) == "한국어a공부"


@pytest.mark.parametrize(("kind", "text"), [("byte-bpe", "똠"), ("ctrl", "zzz"), ("marian", "똠")])
def test_work_per_token_is_bounded_even_when_nothing_settles(stand_in, monkeypatch, kind, text):
    tokenizer, lengths = load(stand_in(kind)[0]), []
    for codec in (Pipeline, Lookup):
        monkeypatch.setattr(
            codec, "spell", lambda self, ids, spell=codec.spell: lengths.append(len(ids)) or spell(self, ids)
        )
    streamed(tokenizer, [tokenizer.pieces([text])[0][0]] * 100)
    assert max(lengths) == 5


def test_spare_rows_give_nothing(stand_in):
    tokenizer = load(stand_in("gpt-j")[0])
    assert tokenizer.decode([tokenizer.size, *tokenizer.pieces(["cat"])[0], tokenizer.size + 99]) == "cat"


@pytest.mark.parametrize("kind", KINDS)
def test_waiting_for_the_end_gives_the_same_text(stand_in, kind):
    tokenizer, chance = load(stand_in(kind)[0]), random.Random(0)
    real = [index for ids in tokenizer.pieces(SINGLES) for index in ids.tolist()]
    for _ in range(200):
        start, cut = chance.randrange(len(real)), chance.randrange(8)
        ids = real[start : start + chance.randrange(12)] + chance.choices(range(tokenizer.size + 5), k=8)
        waiting = tokenizer.stream(ids[:cut], waits=True)
        early = list(filter(None, map(waiting.push, ids[cut:])))  # one piece may settle the end of the prompt
        assert len(early) <= 1
        assert "".join(early) + waiting.finish() == "".join(streamed(tokenizer, ids[cut:], ids[:cut]))
