import pytest

import polyseme
from tests.server.serving import serving
from tests.support import tiny_model
from tests.tasks.language_models import twins

TAGS = dict(enumerate(["O", "B-PER", "I-PER", "B-<i>LOC", "I-<i>LOC"]))
KINDS = {  # the head, and what is changed in its config
    "multilabel": ("SequenceClassification", {"num_labels": 3, "problem_type": "multi_label_classification"}),
    "regress": ("SequenceClassification", {"num_labels": 1}),
    "entail": ("SequenceClassification", {"id2label": {0: "entailment", 1: "<b>contradiction</b>"}}),
    "tag": ("TokenClassification", {"id2label": TAGS}),
    "answer": ("QuestionAnswering", {}),
    "choose": ("MultipleChoice", {}),
    "fill-mask": ("MaskedLM", {}),
}


@pytest.fixture(scope="session")
def model_of(tmp_path_factory, classifier, encoder):
    """A tiny model for a task."""
    models = {"classify": polyseme.load(classifier, precision="fp32"), None: polyseme.load(encoder, precision="fp32")}

    def make(task):
        folder = tmp_path_factory.mktemp("served") / task
        if task in KINDS:
            tiny_model(folder, "bert", f"AutoModelFor{KINDS[task][0]}", noise=0.1, **KINDS[task][1])
        elif task == "embed":
            pairs = [{"text": "good", "text_pair": f"a {word}", "score": len(word) / 7} for word in ("b", "film") * 8]
            polyseme.finetune(pairs, valid=pairs, task="embed", model=encoder, out=folder, epochs=1, baseline=False)
        elif task == "written":  # a regression, as text
            rows, start = [{"text": f"a {at}", "score": at / 7} for at in range(16)], get("seq2seq").description.folder
            polyseme.finetune(rows, valid=rows[:3], task="regress", model=start, out=folder, epochs=1, baseline=False)
        else:
            folder.mkdir()
            return twins(folder, {"lm": "gpt2", "seq2seq": "t5"}.get(task, task)).model
        return polyseme.load(folder, precision="fp32")

    def get(task):
        return models.get(task) or models.setdefault(task, make(task))

    return get


@pytest.fixture(scope="module")
def classifying(model_of):
    with serving(model_of("classify")) as client:
        yield client


@pytest.fixture(scope="module")
def writing(model_of):
    with serving(model_of("lm")) as client:
        yield client
