import json
import pickle
import shutil
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

from polyseme.errors import ModelError
from polyseme.text import moses
from polyseme.text.schemes import FILES
from tests.text.comparisons import SINGLES, assert_same_ids, assert_same_text, framed, load, rows, streamed
from tests.text.stand_ins import KINDS, model_type, spm, write_bare

SPECIALS = "<s> a</s> <pad> [CLS] [SEP]b [MASK] <mask> <|endoftext|> <special1> __ko__ >>ko<< <extra_id_0> [PAD]"
MASKED = ["the {} was good", "{}", "a{}b {}  {}.", "한국어 {} "]
REAL = [
    "openai-community/gpt2",
    "openai-community/openai-gpt",
    "EleutherAI/gpt-neo-125m",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "facebook/bart-large-cnn",
    "albert/albert-base-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]


def bare(folder, kind, **settings):
    """The vocabulary and config.json, and tokenizer_config.json only if there is something to put in it."""
    stated = write_bare(folder, kind)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type(kind)}))
    if settings or "separate_vocabs" in stated:
        (folder / "tokenizer_config.json").write_text(json.dumps(stated | settings))
    return folder


def assert_same_masks(tokenizer, reference):
    for text in MASKED:
        expected = reference(text.replace("{}", reference.mask_token))["input_ids"]
        for spelling in (reference.mask_token, "[MASK]", "<mask>"):
            assert framed(tokenizer, text.replace("{}", spelling), masks=True) == expected


def assert_specials_are_text(tokenizer):
    (ids,) = tokenizer.pieces([SPECIALS])
    assert not tokenizer.special_ids & set(ids.tolist()) - {tokenizer.special("unk")}
    (ids,) = tokenizer.pieces([SPECIALS], masks=True)
    assert not tokenizer.special_ids & set(ids.tolist()) - {tokenizer.special("unk"), tokenizer.special("mask")}


def assert_survives_saving(tokenizer, source, folder):
    tokenizer.save(folder)
    shutil.copy(source / "config.json", folder)
    again, reference = load(folder), AutoTokenizer.from_pretrained(folder)
    assert_same_ids(tokenizer, reference)
    assert_same_ids(again, reference)
    assert (again.special_ids, again.size) == (tokenizer.special_ids, tokenizer.size)
    return reference


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_that_transformers_saved(stand_in, kind):
    folder, reference = stand_in(kind)
    tokenizer = load(folder)
    assert_same_ids(tokenizer, reference)
    assert_specials_are_text(tokenizer)
    if not kind.startswith("marian-"):  # these decode other ids than they encode, or skip more: see test_languages
        assert_same_text(tokenizer, reference)
    if reference.mask_token:
        assert_same_masks(tokenizer, reference)
    for role in ("bos", "eos", "pad", "unk", "mask"):
        assert tokenizer.special(role) == getattr(reference, f"{role}_token_id")
    assert tokenizer.size == max(reference.get_vocab().values()) + 1 < 400


@pytest.mark.parametrize("kind", KINDS)
def test_a_bare_vocabulary_before_and_after_saving(tmp_path, kind):
    source = bare(tmp_path / "어휘", kind)
    segments = 0 if model_type(kind) in ("ctrl", "marian", "m2m_100") else 2
    tokenizer, reference = load(source, segments), AutoTokenizer.from_pretrained(source)
    assert_same_ids(tokenizer, reference)
    assert tokenizer.special_ids >= set(reference.all_special_ids)
    assert_specials_are_text(tokenizer)
    assert_specials_are_text(copy := pickle.loads(pickle.dumps(tokenizer)))
    saved = assert_survives_saving(copy, source, tmp_path / "saved")
    assert saved(SPECIALS)["input_ids"] == framed(tokenizer, SPECIALS)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("albert", {"do_lower_case": False, "keep_accents": True}),
        ("deberta-v2", {"do_lower_case": True, "split_by_punct": True}),
        ("xlm-roberta", {"do_lower_case": True}),
        ("t5", {"extra_ids": 3}),
        ("roberta", {"add_prefix_space": True}),
        ("byte-bpe", {"add_bos_token": True, "pad_token": "[PAD]"}),
        ("xlm", {"do_lowercase_and_remove_accent": False}),
        ("m2m-100", {"language_codes": "wmt21", "src_lang": "de"}),
    ],
)
def test_settings_beside_a_bare_vocabulary(tmp_path, kind, settings):
    source = bare(tmp_path / "source", kind, **settings)
    tokenizer, reference = load(source), AutoTokenizer.from_pretrained(source)
    assert_same_ids(tokenizer, reference)
    assert_survives_saving(tokenizer, source, tmp_path / "saved")


@pytest.mark.parametrize("kind", ["bart", "t5", "xlm", "ctrl", "marian"])
def test_added_tokens_stay_whole(tmp_path, kind):
    reference = AutoTokenizer.from_pretrained(source := bare(tmp_path / "source", kind))
    reference.add_tokens(["zebra"])
    added = {index: token.__getstate__() for index, token in reference.added_tokens_decoder.items()}
    tokenizer, text = load(bare(source, kind, added_tokens_decoder=added)), "a zebra sat"
    assert len(reference) - 1 in framed(tokenizer, text)
    saved = assert_survives_saving(tokenizer, source, tmp_path / "saved")
    assert framed(tokenizer, text) == reference(text)["input_ids"] == saved(text)["input_ids"]


@pytest.mark.parametrize("method", ["unigram", "bpe"])
@pytest.mark.parametrize(("family", "file"), [("deberta-v2", "spm.model"), ("big_bird", "spiece.model")])
def test_a_converted_model_agrees_with_sentencepiece(tmp_path, family, file, method):
    (tmp_path / file).write_bytes(model := spm(vocab_size=160, model_type=method))
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode(SINGLES)
    assert [ids.tolist() for ids in load(tmp_path, model_type=family).pieces(SINGLES)] == expected


@pytest.mark.parametrize("kind", ["roberta", "deberta", "mpnet", "bigbird", "xlm-roberta", "deberta-v2", "albert"])
def test_a_mask_stands_for_a_word_and_its_space(tmp_path, kind):
    tokenizer = load(bare(tmp_path, kind))
    masked, before = tokenizer.pieces(["the film [MASK]", "the film"], masks=True)
    assert masked.tolist() == [*before, tokenizer.special("mask")]


@pytest.mark.parametrize("family", ["roberta", "electra", "big_bird"])
@pytest.mark.parametrize("stated", [None, "BertTokenizerFast", "RobertaTokenizer"])
def test_the_files_outweigh_the_family(stand_in, tmp_path, family, stated):
    write_bare(tmp_path, "bert")
    assert_same_ids(load(tmp_path, model_type=family, tokenizer_class=stated), stand_in("bert")[1])


def test_the_folders_class_outweighs_the_configs_which_outweighs_the_family(stand_in, tmp_path):
    settings, reference = write_bare(tmp_path, "deberta"), stand_in("deberta")[1]
    assert_same_ids(load(tmp_path, model_type="gpt2", **settings), reference)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert_same_ids(load(tmp_path, model_type="gpt2", tokenizer_class="GPT2Tokenizer"), reference)


@pytest.mark.parametrize(("kind", "role"), [("byte-bpe", "bos"), ("gpt1", "unk"), ("ctrl", "unk")])
def test_no_sequence_is_empty(stand_in, kind, role):
    tokenizer = load(stand_in(kind)[0])
    filler, word = [tokenizer.special(role)], framed(tokenizer, "the cat")
    texts = [("",), ("the cat",), ("", ""), ("", "the cat"), ("",)]
    assert rows(tokenizer.encode(texts)) == [filler, word, filler, word, filler]
    assert rows(tokenizer.encode([("",), ("the cat",)], max_length=1)) == [filler, word[:1]]


def test_a_mask_past_the_models_table_is_no_mask(stand_in):
    folder, reference = stand_in("bart")
    tokenizer = load(folder, vocab_size=len(reference) - 1)
    assert (tokenizer.size, tokenizer.special("mask")) == (len(reference) - 1, None)
    assert framed(tokenizer, "a <mask>", masks=True) == framed(tokenizer, "a <mask>")


@pytest.mark.parametrize("kind", ["xlm", "ctrl", "m2m-100", "marian"])
def test_unreadable_letters_without_a_pipeline(stand_in, kind):
    tokenizer = load(stand_in(kind)[0])
    assert tokenizer.unreadable_share(["한국어 cat"]) == 0
    assert tokenizer.unreadable_share(["똠방 한국"]) == 0.5
    assert framed(tokenizer, unicodedata.normalize("NFD", "한국어")) == framed(tokenizer, "한국어")


@pytest.mark.parametrize("kind", ["bart", "xlm", "m2m-100"])
def test_threads_that_read_masks_beside_threads_that_do_not(stand_in, kind):
    def split(tokenizer, masks):
        return [ids.tolist() for ids in tokenizer.pieces([SPECIALS, *SINGLES] * 3, masks=masks)]

    alone, shared, choices = load(stand_in(kind)[0]), load(stand_in(kind)[0]), [True, False] * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(split, [shared] * 16, choices)) == [split(alone, masks) for masks in choices]
    assert split(pickle.loads(pickle.dumps(shared)), True) == split(alone, True)


def test_unknown_characters_that_spell_a_special_token(tmp_path):
    bare(tmp_path, "marian")
    (tmp_path / "source.spm").write_bytes(spm(("한국어 공부",), 20))
    tokenizer = load(tmp_path)
    assert tokenizer.pieces(["</s>"])[0][-1] == tokenizer.special("unk")


@pytest.mark.parametrize(
    ("kind", "config", "files", "message"),
    [
        ("bert", {"tokenizer_class": "BertJapaneseTokenizer"}, {}, "BertJapaneseTokenizer, which"),
        ("m2m-100", {"tokenizer_class": "NllbTokenizer"}, {"tokenizer.json": b"{}"}, "NllbTokenizer, which"),
        ("t5", {"model_type": "marian"}, {}, "no tokenizer.json or vocab.json with source.spm with"),
        ("t5", {}, {"spiece.model": b"not a model"}, "spiece.model is damaged"),
        ("marian", {}, {"target.spm": b""}, "target.spm is damaged"),
        ("marian", {}, {"vocab.json": b"{}"}, "vocab.json is damaged"),
        ("ctrl", {}, {"merges.txt": b"\xff"}, "merges.txt is damaged"),
        ("roberta", {}, {"merges.txt": b"never seen\n"}, "damaged .with merges.txt"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, kind, config, files, message):
    bare(tmp_path, kind)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        load(tmp_path, **config)


@pytest.mark.parametrize(
    ("option", "value", "name"), [("byte_fallback", True, "byte_f"), ("model_type", "char", "CHAR")]
)
def test_sentencepiece_options_that_are_not_implemented(tmp_path, option, value, name):
    (tmp_path / "spiece.model").write_bytes(spm(vocab_size=400, **{option: value}))
    with pytest.raises(ModelError, match=name):
        load(tmp_path, model_type="t5")


def test_xlm_without_its_extra(stand_in, monkeypatch):
    folder, _ = stand_in("xlm")
    moses.tools.cache_clear()
    monkeypatch.setitem(sys.modules, "sacremoses", None)
    with pytest.raises(ModelError, match='pip install "sacremoses'):
        load(folder)


def test_other_families_import_neither_sentencepiece_nor_sacremoses():
    code = "import sys, polyseme.text.tokenizer; sys.exit(bool({'sentencepiece', 'sacremoses'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)


def published_ctrl(source, folder):
    lines = (source / "vocab").read_bytes().decode().split("\n")[:-1]
    tokens = [*(line.split(" ")[0] for line in lines), "<unk>", "\n"]
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    shutil.copy(source / "ctrl-merges.txt", folder / "merges.txt")


def published_gpt1(source, folder):
    shutil.copy(source / "encoder_bpe_40000.json", folder / "vocab.json")
    shutil.copy(source / "vocab_40000.bpe", folder / "merges.txt")


@pytest.mark.parametrize(("kind", "publish"), [("ctrl", published_ctrl), ("gpt1", published_gpt1)])
def test_the_authors_own_vocabularies(shared, tmp_path, kind, publish):
    publish(source := shared / "reference" / "tokenizers" / kind, tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type(kind)}))
    tokenizer, reference = load(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    reviews = (shared / "data" / "sst2" / "stsa.binary.dev").read_text("utf-8").splitlines(keepends=True)[:200]
    assert_same_ids(tokenizer, reference, SINGLES + reviews)
    assert_same_text(tokenizer, reference)
    if kind == "ctrl":
        assert set(tokenizer.controls) == set((source / "control_codes.txt").read_text().split()[1::2])
        assert {code: tokenizer.with_control(code).frame()[0][0] for code in tokenizer.controls} == (
            reference.control_codes
        )


@pytest.mark.checkpoints
@pytest.mark.parametrize("name", REAL)
def test_real_tokenizers_whole_and_bare(tmp_path, name):
    cached, source = snapshot_download(name, allow_patterns=["config.json", *FILES]), tmp_path / "source"
    shutil.copytree(cached, source, ignore=shutil.ignore_patterns("*.safetensors", "*.bin"))
    tokenizer, reference = load(source, segments=2), AutoTokenizer.from_pretrained(source)
    # Flan's tokenizer.json keeps a space at the end as a token; transformers sets the file's rules aside.
    assert_same_ids(tokenizer, reference, [text for text in SINGLES if "flan" not in name or text == text.rstrip()])
    assert_same_text(tokenizer, reference)
    assert_specials_are_text(tokenizer)
    assert tokenizer.special_ids == {index for index, token in reference.added_tokens_decoder.items() if token.special}
    if tokenizer.special("mask") is not None:
        assert_same_masks(tokenizer, reference)
    assert_survives_saving(tokenizer, source, tmp_path / "saved")
    for ids in tokenizer.pieces(SINGLES):
        assert "".join(streamed(tokenizer, ids)) == tokenizer.decode(ids)

    if "Modern" not in name:  # it publishes nothing else
        for file in ("tokenizer.json", "tokenizer_config.json"):
            (source / file).unlink(missing_ok=True)
            assert_same_ids(rebuilt := load(source, segments=2), reference)
            assert (rebuilt.size, rebuilt.special_ids) == (tokenizer.size, set(reference.all_special_ids))
