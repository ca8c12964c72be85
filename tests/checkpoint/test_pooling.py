import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import BertConfig, BertModel, BertTokenizer

from polyseme.checkpoint.pooling import FLAGS, Pooling, pooling_files, read_pooling
from polyseme.checkpoint.source import locate
from polyseme.errors import ModelError
from polyseme.files import write_json


def old_folder(folder, kinds=("Transformer", "Pooling"), **flags):
    listed = [
        {"path": f"{place}_{kind}" if place else "", "type": f"sentence_transformers.models.{kind}"}
        for place, kind in enumerate(kinds)
    ]
    write_json(folder / "modules.json", listed)
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": 8, **flags})
    return folder


def test_a_plain_folder_takes_the_mean(tmp_path):
    assert read_pooling(tmp_path) == Pooling(("mean",), normalize=False, lower_case=False)
    assert pooling_files(tmp_path) == {}


@pytest.mark.parametrize("chosen", [[], ["cls"], list(reversed(FLAGS))])
def test_old_flags_give_the_order_of_sentence_transformers(tmp_path, chosen):
    old_folder(tmp_path, **{FLAGS[mode]: True for mode in chosen})
    expected = modules.Pooling.load(str(tmp_path / "1_Pooling")).pooling_mode
    assert read_pooling(tmp_path).modes == ((expected,) if isinstance(expected, str) else expected)


def test_a_folder_that_sentence_transformers_writes_today(tmp_path):
    base, saved, copy = tmp_path / "base", tmp_path / "saved", tmp_path / "copy"
    config = BertConfig(vocab_size=5, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    BertModel(config).save_pretrained(base)
    BertTokenizer().save_pretrained(base)
    steps = [modules.Transformer(str(base)), modules.Pooling(8, ("mean", "cls")), modules.Normalize()]
    SentenceTransformer(modules=steps, device="cpu").save(str(saved), create_model_card=False)
    assert read_pooling(saved) == Pooling(("mean", "cls"), normalize=True)

    files = pooling_files(saved)
    assert "config.json" not in files
    for name, content in files.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(content)
    assert read_pooling(copy) == read_pooling(saved)


def test_normalising_and_lower_casing(tmp_path):
    old_folder(tmp_path, ("Transformer", "Pooling", "Normalize"))
    write_json(tmp_path / "sentence_bert_config.json", {"do_lower_case": True})
    assert read_pooling(tmp_path) == Pooling(normalize=True, lower_case=True)


@pytest.mark.parametrize(
    ("kinds", "flags", "named"),
    [
        (("Transformer", "Pooling", "Dense", "Normalize"), {}, "Dense"),
        (("Transformer",), {}, "no Pooling"),
        (("Transformer", "Pooling"), {"pooling_mode": "median"}, "median"),
    ],
)
def test_what_we_do_not_implement_is_refused_by_name(tmp_path, kinds, flags, named):
    with pytest.raises(ModelError, match=f"has .*{named}"):
        read_pooling(old_folder(tmp_path, kinds, **flags))
    assert "modules.json" in pooling_files(tmp_path)


def test_only_a_default_prompt_is_refused(tmp_path):
    settings = old_folder(tmp_path) / "config_sentence_transformers.json"
    write_json(settings, {"prompts": {"query": "query: "}, "default_prompt_name": None})
    assert read_pooling(tmp_path) == Pooling()
    write_json(settings, {"prompts": {"query": "query: "}, "default_prompt_name": "query"})
    with pytest.raises(ModelError, match="default prompt 'query'"):
        read_pooling(tmp_path)


@pytest.mark.parametrize("listed", [[{"type": "Pooling", "path": "../other"}], [{"path": ""}], {"a": 1}, 3])
@pytest.mark.parametrize("read", [read_pooling, pooling_files])
def test_a_damaged_list_of_modules(tmp_path, listed, read):
    write_json(tmp_path / "modules.json", listed)
    with pytest.raises(ModelError, match=r"modules\.json is damaged"):
        read(tmp_path)


@pytest.mark.checkpoints
def test_a_real_folder():
    assert read_pooling(locate("sentence-transformers/all-MiniLM-L6-v2")) == Pooling(normalize=True)
