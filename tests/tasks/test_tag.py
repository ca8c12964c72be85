import random
import unicodedata

import pytest
import transformers

import polyseme
from polyseme.tasks.tag_units import word_units
from polyseme.text.tokenizer import Tokenizer
from polyseme.text.words import find_words
from tests.support import VOCABULARY, tiny_model
from tests.text.conftest import byte_pairs

FILLER = ["the", "film", "was", "a", "plot", "very", "and", "it", ","]
NAMES = {"kim": "PER", "good great": "PER", "oslo": "LOC"}
QUICKLY = {"lr": 5e-3, "epochs": 12}


def write_tagged(path, sentences):
    path.write_text("\n\n".join("\n".join(map("\t".join, rows)) for rows in sentences) + "\n", "utf-8")
    return path


def entity_file(path, names=NAMES):
    chance, sentences = random.Random(0), []
    for _ in range(160):
        name, kind = chance.choice(list(names.items()))
        rows = [(word, "O") for word in chance.choices(FILLER, k=chance.choice([3, 8, 20, 70]))]
        at = chance.randint(0, len(rows))
        rows[at:at] = [(word, f"{'I' if place else 'B'}-{kind}") for place, word in enumerate(name.split())]
        sentences.append(rows)
    return write_tagged(path, sentences)


def found(model, text, **options):
    [tags] = model.predict([text], **options)
    assert all(text[span.start : span.end] == span.text for span in tags.spans)
    return [(span.text, span.label) for span in tags.spans]


@pytest.fixture(scope="module")
def tagger(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    polyseme.finetune(entity_file(folder / "names.conll"), model=encoder, out=folder / "model", **QUICKLY)
    return folder / "model"


def test_running_text_gives_the_entities_of_transformers_pipeline(tagger):
    text = "it was kim, and good great was very oslo"
    [tags] = polyseme.load(tagger, precision="fp32").predict([text])
    assert [span.text for span in tags.spans] == ["kim", "good great", "oslo"]
    theirs = transformers.pipeline("token-classification", str(tagger), aggregation_strategy="first")(text)
    assert [(span.start, span.end, span.label, span.score) for span in tags.spans] == [
        (each["start"], each["end"], each["entity_group"], pytest.approx(each["score"], abs=1e-4)) for each in theirs
    ]


def test_windows_cover_a_long_text_and_keep_entities_whole(tagger, capsys):
    model, long = polyseme.load(tagger), "the film " * 350 + "kim"
    assert found(model, long) == [("kim", "PER")]
    sliding = ["the " * at + "good great" + " film" * (100 - at) for at in range(100)]
    assert {tuple(span.text for span in tags.spans) for tags in model.predict(sliding)} == {("good great",)}
    assert found(model, long, max_length=20) == []
    assert "Cut 1 of 1" in capsys.readouterr().err


def test_a_result_depends_on_its_own_text_only(tagger):
    model = polyseme.load(tagger, precision="fp32")
    [alone] = model.predict(["it was kim"])
    empty, among, _, blank = model.predict(["", "it was kim", "oslo and " * 90, " \u200b"])
    assert among.spans[0].score == pytest.approx(alone.spans[0].score, rel=1e-5)
    assert empty.spans == blank.spans == model.predict([""])[0].spans == []
    assert found(model, "it was kim", min_score=1) == []


def test_an_earlier_tagger_keeps_its_labels(tagger, tmp_path):
    data = entity_file(tmp_path / "more.conll", {"kim": "per", "awful": "ORG"})
    model = polyseme.finetune(data, model=tagger, out=tmp_path / "model", **QUICKLY)
    assert found(model, "kim was awful") == [("kim", "PER"), ("awful", "ORG")]
    labels = transformers.AutoConfig.from_pretrained(tmp_path / "model").id2label
    assert " ".join(labels.values()) == "O B-LOC I-LOC B-PER I-PER B-ORG I-ORG"


def test_a_crf_is_trained_and_saved(encoder, tmp_path):
    data = entity_file(tmp_path / "names.conll")
    polyseme.finetune(data, model=encoder, out=tmp_path / "model", crf=True, **QUICKLY)
    model = polyseme.load(tmp_path / "model")
    assert model.evaluate(data)["f1"] > 0.98
    model.module.crf.opening.data[1] = 100
    assert found(model, "the film")[0][1] == "LOC"


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_parts_of_speech_on_other_backbones(tmp_path, family):
    tiny_model(tmp_path / "base", family, noise=0.02)
    chance, parts = random.Random(0), {"the": "DET", "film": "NOUN", "oslo": "NOUN", "was": "AUX", ".": "PUNCT"}
    sentences = [[*chance.choices(list(parts.items()), k=5), (".", "PUNCT")] for _ in range(100)]
    data = write_tagged(tmp_path / "parts.conll", sentences)
    options = {"text_to_text": False, **QUICKLY}
    model = polyseme.finetune(data, model=tmp_path / "base", out=tmp_path / "model", **options)
    assert found(model, "the film oslo was.") == list(parts.items())


def test_korean_spans_end_inside_words_and_tokens(tmp_path):
    pieces = ["박", "##지", "##은이", "##은", "##이", "대전에서", "대전", "##에서", "왔다"]
    tiny_model(base := tmp_path / "base", noise=0.02, vocab_size=len(VOCABULARY) + len(pieces))
    vocabulary = {token: index for index, token in enumerate([*VOCABULARY, *pieces])}
    transformers.BertTokenizer(vocab=vocabulary, strip_accents=False).save_pretrained(base)
    words = {"박지은이": "B-PS I-PS I-PS O", "대전에서": "B-LC I-LC O O", "왔다": "O O", "영화": "O O"}
    chance = random.Random(0)
    chosen = [chance.choices(list(words), k=5) for _ in range(120)]
    sentences = [zip(" ".join(each), " O ".join(map(words.get, each)).split(), strict=True) for each in chosen]
    data = write_tagged(tmp_path / "characters.tsv", sentences)
    polyseme.finetune(data, model=base, out=tmp_path / "model", **QUICKLY)
    model = polyseme.load(tmp_path / "model")
    for form in ("NFC", "NFD"):
        text, name, city = (unicodedata.normalize(form, each) for each in ("박지은이 대전에서 왔다", "박지은", "대전"))
        assert found(model, text) == [(name, "PS"), (city, "LC")]


def test_words_and_running_text_give_the_same_ids_under_byte_pairs(tmp_path):
    byte_pairs().save(str(tmp_path / "tokenizer.json"))
    tokenizer, texts = Tokenizer.load(tmp_path, limit=64, segments=0), ["Visit Oslo , 대전", " Visit  Oslo, 대전"]
    words = list(map(find_words, texts))
    units = word_units(tokenizer, texts, words, opens_unspaced=True, blanks_lead=True)
    assert units.ids[0].tolist() == units.ids[1].tolist() == tokenizer.pieces(texts)[0].tolist()
    assert [texts[1][start:end] for start, end in units.bounds[units.owners == 1]] == ["Visit", "Oslo", ",", "대", "전"]


@pytest.mark.checkpoints
def test_a_ready_tagger():
    model = polyseme.load("dslim/bert-base-NER")
    expected = [("Wolfgang Schmidhuber", "PER"), ("Berlin", "LOC")]
    assert found(model, "😀 My name is Wolfgang Schmidhuber and I live in Berlin.") == expected
    assert found(model, "It was a day. " * 175 + "Then Angela Merkel spoke.") == [("Angela Merkel", "PER")]
