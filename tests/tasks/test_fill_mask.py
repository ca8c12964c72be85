import csv
import unicodedata

import pytest
import transformers

import polyseme
from tests.support import tiny_model, write_csv
from tests.tasks.language_models import twins


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    return twins(tmp_path_factory.mktemp("masked"), "bert").model


def ranked(candidates):
    return [each.token for each in candidates], pytest.approx([each.score for each in candidates], rel=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta", "albert", "bart"])
def test_candidates_equal_the_pipelines(tmp_path, family):
    model, reference, tokenizer = twins(tmp_path, family)
    pipeline = transformers.pipeline("fill-mask", model=reference, tokenizer=tokenizer, top_k=40, device="cpu")
    texts = ["the film was [MASK].", "<mask> 공부는 좋다", "a [MASK] sat on the <mask> [MASK]"]
    for text, filling in zip(texts, model.predict(texts, top_k=40), strict=True):
        expected = pipeline(text.replace("<mask>", "[MASK]").replace("[MASK]", tokenizer.mask_token))
        for mask, theirs in zip(filling.masks, expected if len(expected) < 40 else [expected], strict=True):
            assert ([each["token_str"] for each in theirs], [each["score"] for each in theirs]) == ranked(
                mask.candidates
            )
            assert text[mask.start : mask.end] in ("[MASK]", "<mask>")
        assert filling.candidates is filling.masks[0].candidates and filling.input == (text,)


def test_a_completed_text_is_the_users_own(masked):
    start = unicodedata.normalize("NFD", "😀  The 영화 [SEP]\tWAS")
    [filling] = masked.predict([f"{start}  [MASK]!"], top_k=0)
    texts = {each.token: each.text for each in filling.candidates}
    assert (texts["film"], texts["##ing"], texts["[SEP]"]) == (f"{start}  film!", f"{start}ing!", f"{start}!")
    assert filling.text == filling.candidates[0].text
    assert sum(each.score for each in filling.candidates) == pytest.approx(1)


def test_a_candidate_replaces_its_own_mask_and_the_text_all_of_them(masked):
    [filling] = masked.predict(["A [MASK] B <mask> C"], top_k=0)
    first, second = ({each.token: each.text for each in mask.candidates} for mask in filling.masks)
    assert (first["film"], second["film"]) == ("A film B <mask> C", "A [MASK] B film C")
    left, right = (mask.candidates[0].text for mask in filling.masks)
    assert filling.text == left.removesuffix(" <mask> C") + right.removeprefix("A [MASK] B")


def test_a_long_text_is_read_around_each_mask(masked):
    words = [*"abcdefg" * 30]
    words[2] = words[100] = words[120] = words[208] = "[MASK]"
    [long] = masked.predict([" ".join(words)])
    near = masked.predict([" ".join(words[start : start + 62]) for start in (0, 69, 89, 148)])
    assert [len(mask.candidates) for mask in long.masks] == [5] * 4
    for mask, window, place in zip(long.masks, near, (0, 0, 1, 0), strict=True):
        expected = window.masks[place].candidates
        assert ([each.token for each in expected], [each.score for each in expected]) == ranked(mask.candidates)


def test_the_language_reaches_the_model(tmp_path):
    model = twins(tmp_path, "xlm").model
    usual, english, other = (
        model.predict(["the <special1> was good"], source_language=code)[0].candidates for code in (None, "en", "ro")
    )
    assert usual == english != other


def test_written_fillings_keep_the_users_rows(masked, tmp_path):
    source = write_csv(tmp_path / "in.csv", [{"id": "007", "text": "the [MASK] was"}])
    [filling] = masked.predict(source, tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    best = filling.candidates[0]
    added = {"prediction": best.token, "score": str(round(best.score, 4)), "completed": best.text}
    assert row == {"id": "007", "text": "the [MASK] was", **added}


def test_a_text_without_a_mask(masked, tmp_path):
    source = write_csv(tmp_path / "in.csv", [{"text": "the [MASK]"}, {"text": "the film"}])
    with pytest.raises(polyseme.Error, match=r"no \[MASK\] to fill in line 3 of .*in.csv. [^\n]*$"):
        masked.predict(source)
    for meant_to_classify in (["good", "bad"], [("good", "bad")]):
        with pytest.raises(polyseme.Error, match=r"(?s)no \[MASK\].*polyseme finetune DATA --model"):
            masked.predict(meant_to_classify)
    with pytest.raises(polyseme.Error, match="polyseme finetune DATA --model"):
        masked.evaluate([{"text": "good", "label": "positive"}])
    with pytest.raises(polyseme.Error, match="single texts"):
        masked.predict([("[MASK]", "bad")])


def test_an_option_of_another_task_is_refused(masked, classifier):
    with pytest.raises(polyseme.Error, match="fills masks, where --max-length has no meaning"):
        masked.predict(["[MASK]"], max_length=9)
    with pytest.raises(polyseme.Error, match="classifies, where --top-k has no meaning"):
        polyseme.load(classifier).predict(["good"], top_k=1)


def test_an_input_is_named_by_its_place_in_the_whole_list(tmp_path):
    tiny_model(tmp_path, "bert", "AutoModelForMaskedLM")
    with pytest.raises(polyseme.Error, match="input 4,100"):
        polyseme.load(tmp_path).predict(["[MASK]"] * 4099 + ["a"], top_k=1)
