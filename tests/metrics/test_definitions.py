"""Each score against the library that defines it, on the same predictions."""

import math
import random
import unicodedata
from itertools import zip_longest
from types import SimpleNamespace

import numpy as np
import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn

from polyseme.data.targets import Stretch, Tagging
from polyseme.metrics import answer_f1, assess, class_indices
from polyseme.metrics.rouge import rouge
from polyseme.results import Answer, Estimate, Logprob, Span, Tags, Writing
from tests.metrics import rows
from tests.metrics.rows import LABELS, examples, made, prediction

KOREAN_WORDS = ["나는", "학교에", "학교에서", "간다.", "오늘", "눈이", "온다"]
ROUGES = ["rouge1", "rouge2", "rougeL"]


def assert_scores(assessment, **expected):
    assert assessment.scores() == pytest.approx(expected)
    assert list(assessment.scores()) == list(expected)


def assert_per_label(assessment, columns):
    found = [list(assessment.per_label()[label].values()) for label in LABELS]
    np.testing.assert_allclose(found, np.transpose(columns))


def test_classes_equal_scikit_learn():
    data, results = made(rows.classify)
    sides, assessment = (data.labels, [result.label for result in results]), assess(data, results, [*LABELS, "unused"])
    assert_scores(
        assessment,
        accuracy=sklearn.accuracy_score(*sides),
        f1=sklearn.f1_score(*sides, average="macro"),
        mcc=sklearn.matthews_corrcoef(*sides),
    )
    assert_per_label(assessment, sklearn.precision_recall_fscore_support(*sides, labels=LABELS, zero_division=0))
    confusion = [[assessment.confusion()[expected, given] for given in LABELS] for expected in LABELS]
    assert confusion == sklearn.confusion_matrix(*sides, labels=LABELS).tolist()


def test_labels_match_by_name_and_an_unknown_one_is_a_mistake():
    results = [prediction(label) for label in ("negative", "positive", "positive")]
    assessment = assess(examples("classify", ["NEGATIVE", "Positive ", "mixed"]), results, ["positive", "negative"])
    assert assessment.scores()["accuracy"] == pytest.approx(2 / 3)
    assert list(assessment.per_label()) == ["positive", "negative", "mixed"]
    assert class_indices(["B", "x", "a ", "y", "X"], ["a", "b"]).tolist() == [1, 2, 0, 3, 2]


def test_label_sets_equal_scikit_learn():
    data, results = made(rows.multilabel)
    sets = data.labels, [result.labels for result in results]
    sides = [[[label in row for label in LABELS] for row in side] for side in sets]
    micro, macro = (sklearn.f1_score(*sides, average=average) for average in ("micro", "macro"))
    assert_scores(assess(data, results, LABELS), micro_f1=micro, macro_f1=macro, f1=micro)
    assert_per_label(assess(data, results, LABELS), sklearn.precision_recall_fscore_support(*sides))


def test_correlations_equal_scipy_with_ties():
    data, results = made(rows.regress)
    sides = data.labels, [result.score for result in results]
    pearson, spearman = stats.pearsonr(*sides)[0], stats.spearmanr(*sides)[0]
    rmse = sklearn.root_mean_squared_error(*sides)
    assert_scores(assess(data, results), pearson=pearson, spearman=spearman, rmse=rmse)
    assert_scores(assess(*made(rows.similarity)), spearman=spearman, pearson=pearson)


def test_a_constant_answer_correlates_with_nothing():
    scores = assess(examples("regress", [1.0, 2.0, 4.0]), [Estimate(0.1, ())] * 3).scores()
    assert scores["pearson"] == scores["spearman"] == 0
    assert assess(examples("classify", ["a", "b", "b"]), [prediction("a")] * 3).scores()["mcc"] == 0


def test_merit_prefers_values_on_the_right_scale_and_is_never_nan():
    data = examples("regress", [1.0, 2.0, 4.0])
    right, scaled, broken = (
        assess(data, [Estimate(value * factor, ()) for value in data.labels]).merit() for factor in (1, 2, math.nan)
    )
    assert right > scaled > broken


def test_unscored_pairs_are_judged_by_rank():
    results = [Estimate(score, ()) for score in (1, 1 / 2, 1 / 4, 1)]
    assert_scores(assess(examples("embed", [None] * 4), results), accuracy=0.5, mrr=2.75 / 4)


def test_entities_equal_seqeval():
    sides = rows.bio_tags(random.Random(0), 300)
    assessment = assess(*rows.tagged(*sides))
    names = ["f1", "precision", "recall", "accuracy"]
    assert_scores(assessment, **{name: getattr(seqeval, f"{name}_score")(*sides) for name in names})
    report = seqeval.classification_report(*sides, output_dict=True)
    assert_per_label(assessment, np.transpose([list(report[label].values()) for label in LABELS]))


def test_whitespace_at_a_spans_border_does_not_count_but_a_particle_does():
    target = Tagging((Stretch(0, 3, "PS"), Stretch(5, 7, "LC")), None, True)
    result = Tags([Span(0, 4, "박지은이", "PS", 0.7), Span(4, 7, " 대전", "lc", 0.9)], ())
    assessment = assess(examples("tag", [target], [("박지은이 대전에서 왔다",)]), [result])
    assert_scores(assessment, f1=0.5, precision=0.5, recall=0.5)
    assert list(assessment.mistakes()) == [(0, "박지은 [PS]", "박지은이 [PS]", 0.7)]


def test_parts_of_speech_lead_with_accuracy_by_word():
    words = (Stretch(0, 3, "NOUN"), Stretch(4, 7, "NOUN"), Stretch(8, 11, "VERB"))
    result = Tags([Span(0, 7, "", "NOUN", 1), Span(8, 11, "", "ADJ", 1)], ())
    scores = assess(examples("tag", [Tagging(words, words, False)], [("sea air ran",)]), [result]).scores()
    assert next(iter(scores.items())) == ("accuracy", pytest.approx(2 / 3))


def test_answers_equal_squad():
    """The figures are those of `squad_evaluate` in transformers 4.57.1 on these rows. Later releases lack it."""
    assert_scores(
        assess(*made(rows.answer, 500)),
        exact_match=0.264,
        f1=0.42948571,
        has_answer_f1=0.46331429,
        no_answer_f1=0.328,
    )


@pytest.mark.parametrize(
    ("predicted", "gold", "f1"),
    [("서울에서", "서울", 2 / 3), ("《토지》", "토지", 1), ("A 학점", "학점", 0.8), ("", "서울", 0)],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_korean_answers_are_scored_by_character(predicted, gold, f1, form):
    assert answer_f1(predicted, [unicodedata.normalize(form, gold)]) == pytest.approx(f1)


def test_a_number_that_answers_a_korean_question_is_scored_by_character():
    data = examples("answer", [(Stretch(0, 4),)], [("언제인가?", "1989")])
    assert_scores(assess(data, [Answer("1988", 0, 4, 1, ())]), exact_match=0, f1=0.75)


@pytest.mark.parametrize("is_korean", [False, True])
def test_writings_equal_sacrebleu_and_rouge_score(is_korean):
    data, results = made(rows.seq2seq, words=KOREAN_WORDS if is_korean else rows.WORDS)
    written, streams = [result.text for result in results], list(zip_longest(*data.labels))
    by_word = SimpleNamespace(tokenize=lambda text: text.replace(".", " ").split())
    scorer = RougeScorer(ROUGES, tokenizer=by_word if is_korean else None)
    pairs = list(zip(data.labels, written, strict=True))
    rouges = [scorer.score_multi(*pair) for pair in pairs]
    assert_scores(
        assess(data, results),
        bleu=sacrebleu.corpus_bleu(written, streams, tokenize="char" if is_korean else "13a").score,
        chrf=sacrebleu.corpus_chrf(written, streams).score,
        **{name: np.mean([row[name].fmeasure for row in rouges]) for name in ROUGES},
        exact_match=np.mean([text in references for references, text in pairs]),
    )


def test_short_outputs_still_have_merit():
    data = examples("seq2seq", [("yes",), ("no",)])
    right, wrong = (assess(data, [Writing(text, ()) for text in texts]) for texts in (["yes", "no"], ["yes", "yes"]))
    assert right.merit() > wrong.merit()


def test_perplexity_is_over_all_tokens_and_lower_is_better():
    data = examples("lm", [("a",), ("b",)])
    assessment = assess(data, [Logprob(-1, 1), Logprob(-9, 3)])
    assert_scores(assessment, perplexity=math.exp(10 / 4))
    assert assessment.merit() > assess(data, [Logprob(-1e6, 1)] * 2).merit() > -math.inf


def test_rouge_keeps_a_words_vowel_signs():
    assert (rouge("किताब", ["कुतुब"])[0], rouge("किताब है", ["किताब"])[0]) == (0, pytest.approx(2 / 3))
