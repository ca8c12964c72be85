import json
import shutil
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers
from transformers import AutoTokenizer

from polyseme.checkpoint.source import locate
from polyseme.errors import ModelError, OptionError
from polyseme.text import tokenizer as module
from polyseme.text.tokenizer import Tokenizer
from tests.text.comparisons import rows

SCHEMES = ["wordpiece", "bytes", "unigram", "end-only"]
TEXTS = [("a cat sat",), ("",), ("Is it?", "한국어 공부"), ("", "b"), ("  two  spaces\n", "and 😀 more")]
AWKWARD = [("a [SEP] b </s> <mask>",), ("<s>a", "[CLS]<pad>"), (unicodedata.normalize("NFD", "한국어 공부 é"),)]
ENGLISH = [
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "sentence-transformers/all-MiniLM-L6-v2",
]
MULTILINGUAL = [
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-multilingual-cased",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]


@pytest.fixture
def load(tokenizer_folder):
    return lambda scheme, limit=64, segments=2: Tokenizer.load(tokenizer_folder(scheme), limit=limit, segments=segments)


def plain_backend(folder):
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.no_padding()
    backend.no_truncation()
    return backend


def words(count, first=0):
    return " ".join(f"w{first + number}" for number in range(count))


def assert_same_in_transformers(tokenizer, folder, texts):
    reference, encoded = AutoTokenizer.from_pretrained(folder), tokenizer.encode(texts)
    expected = [reference(*text) for text in texts]
    assert rows(encoded) == [row["input_ids"] for row in expected]
    assert rows(encoded, "segments") == [row.get("token_type_ids", [0] * len(row["input_ids"])) for row in expected]
    return reference


@pytest.mark.parametrize("scheme", SCHEMES)
def test_ids_and_segments_follow_the_file_without_its_padding_and_truncation(tokenizer_folder, scheme):
    folder = tokenizer_folder(scheme, do_lower_case=True)
    tokenizer, backend = Tokenizer.load(folder, limit=64, segments=2), plain_backend(folder)
    encoded, expected = tokenizer.encode(TEXTS), [backend.encode(*text) for text in TEXTS]
    assert rows(encoded) == [row.ids for row in expected]
    assert rows(encoded, "segments") == [row.type_ids for row in expected]
    assert encoded.places.tolist() == [place for row in expected for place in range(len(row))]
    assert (encoded.texts, encoded.cut, tokenizer.size) == (len(TEXTS), 0, backend.get_vocab_size())


@pytest.mark.parametrize("segments", [0, 1])
def test_no_segments_for_a_table_of_one_row(load, segments):
    assert load("wordpiece", segments=segments).encode([("a", "b")]).inputs.keys() == {"ids"}


def test_nothing_to_encode(load):
    tokenizer = load("wordpiece")
    assert rows(tokenizer.encode([("",)])) == [[2, 3]]
    nothing = tokenizer.encode([])
    assert (nothing.texts, len(nothing.inputs["segments"]), nothing.inputs["ids"].dtype) == (0, 0, np.int64)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_special_tokens_in_a_text_are_text(load, scheme):
    text = "a [SEP] b [MASK][UNK] </s> x<pad>y <mask><s> <unk>" + " ＜/s>" * (scheme != "wordpiece")
    (ids,) = rows(load(scheme, limit=128).encode([(text,)]))
    assert min(ids[1:-1]) >= 5


@pytest.mark.parametrize("scheme", SCHEMES)
def test_decomposed_hangul_and_lone_surrogates(load, scheme):
    texts = [("한국어 공부",), (unicodedata.normalize("NFD", "한국어 공부"),), ("a\ud800b",), ("a\ufffdb",)]
    composed, decomposed, broken, replaced = rows(load(scheme).encode(texts))
    assert composed == decomposed
    assert broken == replaced


@pytest.mark.parametrize("text", [(words(300),), (words(5), words(200, 5)), (words(150), words(90, 150))])
def test_windows_stitch_back_to_the_whole_text(load, text):
    whole, encoded = load("wordpiece", limit=512).encode([text]), load("wordpiece", limit=32).encode([text])
    assert encoded.lengths.max() <= 32
    assert encoded.cut == 0
    assert all((row[0], row.count(3), row[-1]) == (2, len(text), 3) for row in rows(encoded))
    in_order = np.argsort(encoded.places)[(encoded.places < 0).sum() :]
    for name in ("ids", "segments"):
        assert encoded.inputs[name][in_order].tolist() == whole.inputs[name].tolist()


def test_cutting_takes_from_the_longer_side_as_transformers_does(tokenizer_folder):
    folder = tokenizer_folder("wordpiece")
    tokenizer, backend = Tokenizer.load(folder, limit=64, segments=2), plain_backend(folder)
    texts = [(words(first), words(second, 50)) for first in range(9) for second in range(9)] + [(words(20),), ("a",)]
    uncut = tokenizer.encode(texts).lengths
    for max_length in range(9, 14):
        backend.enable_truncation(max_length)
        encoded = tokenizer.encode(texts, max_length)
        assert rows(encoded) == [backend.encode(*text).ids for text in texts]
        assert encoded.cut == (uncut > max_length).sum()


def test_a_max_length_past_the_limit_cuts_and_then_windows(load):
    encoded = load("wordpiece", limit=16).encode([(words(100),)], max_length=40)
    assert (encoded.cut, encoded.places.max()) == (1, 39)
    assert encoded.lengths.max() <= 16


@pytest.mark.parametrize(("text", "least"), [(("a",), 3), (("a", "b"), 5)])
def test_a_max_length_with_no_room_is_refused(load, text, least):
    assert load("wordpiece").encode([text], least).cut == 0
    with pytest.raises(OptionError, match=f"{least} or more"):
        load("wordpiece").encode([text], least - 1)


def test_groups_do_not_change_the_result(load, monkeypatch):
    tokenizer, texts = load("wordpiece", limit=16), [*TEXTS, (words(60),)] * 3
    together = tokenizer.encode(texts, 40)
    monkeypatch.setattr(module, "CHARACTERS_AT_ONCE", 30)
    apart = tokenizer.encode(texts, 40)
    assert (rows(apart), apart.cut) == (rows(together), together.cut)
    assert (apart.owners.tolist(), apart.places.tolist()) == (together.owners.tolist(), together.places.tolist())


def test_eight_threads_with_different_lengths(load):
    tokenizer, lengths = load("unigram", limit=16), [None, *range(8, 15)] * 5

    def encode(max_length):
        return rows(tokenizer.encode(TEXTS * 10, max_length))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(encode, lengths)) == list(map(encode, lengths))


@pytest.mark.parametrize(("stated", "limit"), [(None, 512), (1e30, 512), (128, 128)])
def test_the_limit_of_a_model_without_a_position_table(tokenizer_folder, stated, limit):
    assert Tokenizer.load(tokenizer_folder("end-only", model_max_length=stated), limit=None, segments=0).limit == limit


@pytest.mark.parametrize(
    "settings", [{}, {"do_lower_case": False}, {"strip_accents": False, "tokenize_chinese_chars": False}]
)
def test_a_bare_vocabulary_follows_its_settings(tmp_path, settings):
    vocabulary = ["a", "[UNK]", "[SEP]", "[CLS]", "[PAD]", "[MASK]", "A", "é", "e", "中", "##文", "##b", "b", "c"]
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
    (tmp_path / "added_tokens.json").write_text(json.dumps({"zebra": len(vocabulary)}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer", **settings}))
    tokenizer = Tokenizer.load(tmp_path, limit=64, segments=2)
    assert_same_in_transformers(tokenizer, tmp_path, [("Ab é 中文 zebra",), ("a", "c ?")])
    assert tokenizer.size == len(vocabulary) + 1


@pytest.mark.parametrize(
    ("name", "message"), [("other", "no tokenizer.json"), ("tokenizer.json", "damaged"), ("vocab.txt", "damaged")]
)
def test_missing_or_damaged_files(tmp_path, name, message):
    (tmp_path / name).write_text('{"version":')
    with pytest.raises(ModelError, match=message):
        Tokenizer.load(tmp_path, limit=64, segments=0)


@pytest.mark.parametrize(
    ("scheme", "family", "segments"),
    [
        ("wordpiece", "bert", 2),
        ("wordpiece", "distilbert", 0),
        ("wordpiece", "roberta", 1),
        ("bytes", "roberta", 1),
        ("unigram", "xlm-roberta", 1),
        ("unigram", "bert", 2),
        ("end-only", "t5", 0),
    ],
)
def test_a_saved_folder_reads_the_same_in_transformers_and_here(tokenizer_folder, tmp_path, scheme, family, segments):
    source = tokenizer_folder(scheme, tokenizer_class="BertTokenizer", do_lower_case=True, max_length=6)
    tokenizer = Tokenizer.load(source, limit=64, segments=segments)
    shutil.rmtree(source)
    tokenizer.save(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
    reference = assert_same_in_transformers(tokenizer, tmp_path, TEXTS + AWKWARD)
    assert (reference.model_max_length, len(reference)) == (64, tokenizer.size)
    assert reference.pad_token in ("[PAD]", "<pad>")

    Tokenizer.load(tmp_path, limit=64, segments=segments).save(tmp_path / "again")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("scheme", "text", "share"),
    [
        ("wordpiece", "한국어 공부 abc", 0),
        ("wordpiece", "영화 ab", 0.5),
        ("bytes", "한국 ab", 0.5),
        ("unigram", "한국 공부 b", 0),
        ("unigram", "영화 한국", 0.5),
        ("unigram", "123 😀", 0),
    ],
)
def test_unknown_and_shredded_letters_are_unreadable(load, scheme, text, share):
    assert load(scheme).unreadable_share([(text,)]) == share


def test_hangul_shredded_into_jamo_is_unreadable(tmp_path):
    first, *rest = unicodedata.normalize("NFD", "한국")
    vocabulary = ["[UNK]", "[CLS]", "[SEP]", "e", first, *(f"##{jamo}" for jamo in rest)]
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    tokenizer = Tokenizer.load(tmp_path, limit=64, segments=2)
    assert 0 not in tokenizer.encode([("한국",)]).inputs["ids"]
    assert tokenizer.unreadable_share([("한국", "é é")]) == 0.5


@pytest.mark.checkpoints
@pytest.mark.parametrize("name", ENGLISH + MULTILINGUAL)
def test_real_tokenizers_in_transformers_before_and_after_saving(tmp_path, name):
    folder = locate(name)
    config = json.loads((folder / "config.json").read_text())
    tokenizer = Tokenizer.load(folder, limit=510, segments=config.get("type_vocab_size", 0))
    texts, original = [*TEXTS, ("word " * 200,)], AutoTokenizer.from_pretrained(folder)
    assert rows(tokenizer.encode(texts)) == [original(*text)["input_ids"] for text in texts]
    tokenizer.save(tmp_path)
    shutil.copy(folder / "config.json", tmp_path)
    reference = assert_same_in_transformers(tokenizer, tmp_path, texts + AWKWARD)
    assert not set(rows(tokenizer.encode(AWKWARD[:1]))[0][1:-1]) & set(reference.all_special_ids)
    assert tokenizer.size == len(reference)


@pytest.mark.checkpoints
@pytest.mark.parametrize("name", ENGLISH + MULTILINGUAL)
def test_which_real_tokenizers_read_korean(shared, name):
    def column(file, index):
        return [(line.split("\t")[index],) for line in (shared / "data" / file).read_text("utf-8").split("\n")[1:-1]]

    tokenizer = Tokenizer.load(locate(name), limit=512, segments=0)
    assert tokenizer.unreadable_share(column("sst2/stsa.binary.dev", 0)) < 0.01
    for korean in (column("nsmc/ratings_train_sample.txt", 1), column("unsmile/unsmile_train_v1.0.tsv", 0)):
        share = tokenizer.unreadable_share(korean)
        assert share > 0.9 if name in ENGLISH else share < 0.15


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("max_length", [None, 9])
def test_a_text_alone_is_assembled_as_among_others(load, scheme, max_length):
    tokenizer = load(scheme, limit=16)
    for text in [*TEXTS, *((words(count),) for count in range(1, 17))]:
        sides = tokenizer.pieces(text)
        (alone, runs), (both, both_runs) = (tokenizer.assemble([sides] * count, max_length) for count in (1, 2))
        assert all(rows(alone, name) * 2 == rows(both, name) for name in both.inputs)
        assert (alone.places.tolist() * 2, runs.tolist() * 2) == (both.places.tolist(), both_runs.tolist())


@pytest.mark.parametrize("lowers", [False, True])
@pytest.mark.parametrize("added", [[], ["cat s"]])
def test_plain_text_gives_the_ids_of_the_whole_pipeline(tokenizer_folder, lowers, added):
    backend = plain_backend(folder := tokenizer_folder("wordpiece"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=lowers)
    backend.add_tokens(added)
    backend.save(str(folder / "tokenizer.json"))
    texts = ["A cat sat.", "Été", "a\x07b\tc", "".join(map(chr, range(32, 127)))]
    found = Tokenizer.load(folder, limit=512, segments=2).pieces(texts)
    assert [ids.tolist() for ids in found] == [backend.encode(text, add_special_tokens=False).ids for text in texts]


def test_plain_letters_can_be_unreadable(tmp_path):
    letters = [*map(chr, range(33, 127))]
    for pieces, share in ((letters, 0), ([each for each in letters if each != "7"], 0.5)):
        ids = {token: index for index, token in enumerate(["[UNK]", *pieces, *(f"##{each}" for each in pieces)])}
        backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        backend.save(str(tmp_path / "tokenizer.json"))
        tokenizer = Tokenizer.load(tmp_path, limit=64, segments=0)
        assert tokenizer.unreadable_share(["ab ab7"]) == share
        assert tokenizer.unreadable_share(["a" * 101]) == 1
