import copy
import csv
import json
import pickle
import shutil
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import polyseme
from polyseme.data import table
from polyseme.kernels.cpu.fused import FusedKernels
from tests.support import assert_close, reviews, run_python, tiny_model, write_csv

LONG = "the plot was a film and it was " * 30
TEXTS = ["good", "a very poor film", "", "한국어 공부 " * 25]


@pytest.fixture
def model(classifier):
    return polyseme.load(classifier, precision="fp32", device="cpu")


def chances(predictions):
    return np.array([list(each.scores.values()) for each in predictions])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_a_result_depends_on_its_own_text_only(model, dtype, tolerance):
    model.kernels = FusedKernels(dtype)
    for call in (model.embed, lambda texts: chances(model.predict(texts))):
        alone, among, again = call(["a good film"]), call(["bad", "a good film", LONG]), call(["a good film"])
        assert_close(among[1:2], alone, tolerance)
        assert (again == alone).all()


def test_results_keep_the_input_order_across_chunks(model):
    rows = reviews(4000, seed=5)
    texts = [row["text"] for row in rows]
    predictions = model.predict(texts)
    assert [each.input for each in predictions] == [(text,) for text in texts]
    assert np.mean([each.label == row["label"] for each, row in zip(predictions, rows, strict=True)]) > 0.98
    assert_close(model.embed(texts)[-3:], model.embed(texts[-3:]), 1e-5)


def test_eight_threads_share_a_model(classifier):
    model = polyseme.load(classifier)
    jobs = [[row["text"] for row in reviews(5 + 20 * seed, seed)] + [LONG] for seed in range(24)]

    def work(texts):
        return np.hstack([model.embed(texts), chances(model.predict(texts))])

    with ThreadPoolExecutor(8) as pool:
        for texts, result in zip(jobs, list(pool.map(work, jobs)), strict=True):
            assert_close(result, work(texts), 1e-5)


def test_a_long_text_is_read_to_its_end(model, capsys):
    good, bad = model.predict([LONG + "good", LONG + "bad"])
    assert good.scores["positive"] > bad.scores["positive"]
    [layers] = model.hidden_states([LONG])
    assert [layer.shape for layer in layers] == [(242, 32)] * 3
    assert_close(layers[0][:40], model.hidden_states([LONG[:170]])[0][0][:40])
    assert_close(model.embed([LONG])[0], layers[-1].mean(0))
    assert not capsys.readouterr().err


def test_cutting_is_asked_for_and_counted(model, capsys):
    good, bad, _ = model.predict([LONG + "good", LONG + "bad", "short"], max_length=20)
    assert good.scores == pytest.approx(bad.scores)
    assert "Cut 2 of 3 texts to 20 tokens" in capsys.readouterr().err


def test_decomposed_hangul_gives_the_same_result(model):
    composed, decomposed = model.embed(["한국어 공부", unicodedata.normalize("NFD", "한국어 공부")])
    assert_close(decomposed, composed, 1e-5)


def test_a_script_that_the_model_cannot_read_is_pointed_out(model, capsys):
    model.predict(["완전히 모르는 낱말들"])
    assert "cannot read 100%" in capsys.readouterr().err


def test_no_texts(model):
    assert (model.predict([]), model.hidden_states([]), model.embed([]).shape) == ([], [], (0, 32))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("mode", ["cls", "max", "mean", "weightedmean", "lasttoken", ("mean_sqrt_len_tokens", "cls")])
def test_vectors_equal_sentence_transformers(encoder, tmp_path, mode, normalize):
    steps = [modules.Transformer(str(encoder)), modules.Pooling(32, mode), *[modules.Normalize()] * normalize]
    SentenceTransformer(modules=steps).save(str(tmp_path / "theirs"), create_model_card=False)
    expected = SentenceTransformer(str(tmp_path / "theirs")).encode(TEXTS)
    model = polyseme.load(tmp_path / "theirs", precision="fp32")
    assert_close(model.embed(TEXTS, out=tmp_path / "vectors.npy"), expected)
    assert_close(np.load(tmp_path / "vectors.npy"), expected)
    assert np.isfinite(model.embed([LONG])).all()
    model.save(tmp_path / "ours")
    assert_close(SentenceTransformer(str(tmp_path / "ours")).encode(TEXTS), expected)


def test_an_unimplemented_step_is_never_left_out_in_silence(encoder, tmp_path):
    steps = [modules.Transformer(str(encoder)), modules.Pooling(32), modules.Dense(32, 8)]
    SentenceTransformer(modules=steps).save(str(tmp_path / "dense"), create_model_card=False)
    model = polyseme.load(tmp_path / "dense")
    for call in (lambda: model.embed(["good"]), lambda: model.save(tmp_path / "copy")):
        with pytest.raises(polyseme.Error, match="Dense"):
            call()


def test_an_encoder_decoder_gives_its_encoders_states(tmp_path):
    reference = tiny_model(tmp_path, "t5", "AutoModelForSeq2SeqLM")
    model = polyseme.load(tmp_path, precision="fp32")
    ids = torch.tensor(model.batch([LONG]).inputs["ids"])[None]
    expected = reference.encoder(ids, output_hidden_states=True).hidden_states
    for ours, theirs in zip(model.hidden_states([LONG])[0], expected, strict=True):
        assert_close(ours, theirs[0])


def test_labels_are_matched_by_name(model, capsys):
    rows = reviews(40, seed=9, labels=("NEGATIVE ", "Positive"))
    assert model.evaluate(rows[::-1]).items() >= {"rows": 40, "accuracy": 1.0, "f1": 1.0}.items()
    assert model.evaluate([*rows, *[{"text": "good", "label": "neutral"}] * 10])["accuracy"] == 0.8
    assert "'neutral'" in capsys.readouterr().err
    with pytest.raises(polyseme.Error, match="'0', '1'; it has 'negative', 'positive'"):
        model.evaluate(reviews(10, labels=("0", "1")))


def test_written_predictions_keep_the_users_rows(model, tmp_path):
    rows = [{"id": "007", "text": "good", "score": "NA"}, {"id": "1e5", "text": "=bad", "score": ""}]
    model.predict(write_csv(tmp_path / "new.csv", rows), out=tmp_path / "out.csv")
    header, *written = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header[:4] == ["id", "text", "score", "prediction"] and len(set(header)) == 5
    assert written[0][:4] == ["007", "good", "NA", "positive"]
    assert written[1][:3] == ["1e5", "'=bad", ""]


def test_the_module_trains_in_a_loop_of_ones_own(model):
    before = chances(model.predict(["good", "bad"]))  # derives packed weights, which must not outlive the edits below
    module, batch = model.module, model.batch(["good", "bad"])
    torch.nn.functional.cross_entropy(module(batch), torch.tensor([0, 1])).backward()  # the opposite labels
    for weight in module.parameters():
        weight.data -= 0.003 * weight.grad.sign()
    after = chances(model.predict(["good", "bad"]))
    assert (after.diagonal() > before.diagonal()).all()
    assert_close(np.log(after), module(batch).log_softmax(1))


def test_a_module_left_in_another_type_is_refused(model):
    model.module.double()
    with pytest.raises(polyseme.Error, match="moved or cast"):
        model.embed(["good"])


@pytest.mark.parametrize("context", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_inside_torchs_own_contexts(classifier, context):
    with context():
        assert polyseme.load(classifier).predict(["good"])[0].label == "positive"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_gives_the_same_results(model, duplicate):
    expected = model.embed(["a [SEP] b"])
    assert (duplicate(model).embed(["a [SEP] b"]) == expected).all()


def test_a_tilde_is_the_home_folder(model, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    model.predict(["good"], out="~/labels.csv")
    model.embed(["good"], out="~/vectors.npy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.csv", "vectors.npy"]


def test_damaged_weights_give_no_answer(model):
    model.module.backbone.tokens.data[:] = torch.nan
    for call in (model.predict, model.embed):
        with pytest.raises(polyseme.Error, match="not finite"):
            call(["good"])


def test_working_memory_is_level_with_the_number_of_rows(model, monkeypatch):
    sizes, forward = [], model.module.backbone.forward
    monkeypatch.setattr(
        model.module.backbone, "forward", lambda batch, run: sizes.append(batch.layout.rows) or forward(batch, run)
    )
    peaks = []
    for count in (2000, 20_000):
        texts = [LONG[:150]] * count
        tracemalloc.start()
        vectors = model.embed(texts)
        peaks.append(tracemalloc.get_traced_memory()[1] - vectors.nbytes)
        tracemalloc.stop()
    assert max(sizes) <= model.kernels.inference_tokens + 64
    assert peaks[1] - peaks[0] < 18_000 * 400  # bytes: a row of the table; its tokens would take 900 more


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_len": 3}, "Did you mean 'max_length'"), ({"max_length": 0}, "--max-length must be a whole number")],
)
def test_options_are_checked(model, options, message):
    with pytest.raises(polyseme.Error, match=message):
        model.predict(["good"], **options)


def test_the_saved_settings(classifier):
    manifest = json.loads((classifier / "polyseme.json").read_text("utf-8"))
    assert (manifest["format"], manifest["task"]) == (1, "classify")
    assert manifest["columns"].items() >= {"format": "records", "label": "label", "width": 2}.items()
    assert manifest["columns"]["text"] == ["text"]
    assert sorted(manifest["files"]) == sorted(path.name for path in classifier.iterdir())


def test_a_manifest_with_only_the_first_fields_opens(classifier, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "copy")
    (folder / "trained_rows.bin").unlink()
    manifest = json.loads((folder / "polyseme.json").read_text("utf-8"))
    report = {
        name: value
        for name, value in manifest["report"].items()
        if name not in ("task", "previous", "losses", "checks")
    }
    columns = {"text": ["text"], "label": "label", "format": "records", "width": 2}
    first = {"format": 1, "task": "classify", "columns": columns, "max_length": None, "report": report}
    (folder / "polyseme.json").write_text(json.dumps(first))
    assert polyseme.load(folder).predict(["a good film"]) == polyseme.load(classifier).predict(["a good film"])


def test_vectors_stream_to_their_file(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(table, "PART_ROWS", 20)
    texts, out = [row["text"] for row in reviews(40)] + ["ёжик"] * 30, tmp_path / "vectors.npy"
    first = next(parts := model.embeddings(texts, out, max_length=5))
    assert len(first) == 20 and not out.exists()
    assert np.array_equal(np.concatenate([first, *parts]), np.load(out))
    said = capsys.readouterr().err
    assert (said.count("cannot read"), said.count("Cut "), said.count("of 70 texts")) == (1, 1, 1)
    assert_close(np.load(out), model.embed(texts, max_length=5), 0.02)
    assert list(model.embeddings([], out)) == [] and np.load(out).shape == (0, 32)


def test_a_script_is_pointed_out_where_it_takes_turns_with_another(model, capsys):
    model.predict(["good", "ёжик"] * 500)
    assert "cannot read 50%" in capsys.readouterr().err


def test_running_a_model_imports_only_what_it_needs(classifier, tmp_path):
    tiny_model(tmp_path, "gpt2", "AutoModelForCausalLM")
    code = (
        "import gc, sys, polyseme; model = polyseme.load(sys.argv[1]); model.predict(['good']); model.embed(['good']);"
        "polyseme.load(sys.argv[2]).generate(['good'], max_new_tokens=2);"
        "assert gc.isenabled() and not gc.get_freeze_count(); print(*sys.modules)"
    )
    heavy = {"sklearn", "scipy.sparse", "rich", "jinja2", "h5py", "sympy", "torch._dynamo", "huggingface_hub.hf_api"}
    heavy |= {"polyseme.pretraining", "polyseme.workflows", "polyseme.analysis"}
    assert not heavy.intersection(run_python(code, classifier, tmp_path).decode().split())
