"""Classes that a model was never trained on, by how far a text entails a sentence about each."""

from collections.abc import Iterable, Sequence

import numpy as np

from polyseme.data.examples import Text
from polyseme.data.labels import label_key
from polyseme.errors import ModelError, OptionError
from polyseme.packing import Floats
from polyseme.tasks import language
from polyseme.tasks.call import Call
from polyseme.tasks.classify import Classify

HYPOTHESIS = "This example is {}."
EXAMPLE_MODEL = "facebook/bart-large-mnli"


def listed_classes(given: object) -> tuple[str, ...]:
    """One text is split at its commas; in a longer list each is a class as it stands."""
    texts = list(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else [str(given)]
    names = (name.strip() for name in (texts[0].split(",") if len(texts) == 1 else texts))
    if len(classes := tuple(dict.fromkeys(filter(None, names)))) < 2:
        raise OptionError("--classes needs at least two, with commas between them, as in --classes sport,politics.")
    return classes


class ZeroShot(Classify):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        entailing = [
            place for place, label in enumerate(self.labels) if label_key(label).startswith(("entail", "함의"))
        ]
        if len(entailing) != 1:
            other = ", or pass --template to score them by likelihood" * language.reads_left_to_right(call)
            raise ModelError(
                f"--classes needs a model with an entailment label, and {call.name} has none. "
                f"Try {EXAMPLE_MODEL}{other}."
            )
        self.entailment, self.hypothesis = entailing[0], call.options.get("hypothesis", HYPOTHESIS)
        self.labels = listed_classes(call.options["classes"])
        if "{}" not in str(self.hypothesis):
            raise OptionError(f"--hypothesis needs {{}} where the class goes, as in {HYPOTHESIS!r}.")

    def hypotheses(self) -> list[str]:
        return [self.hypothesis.replace("{}", label) for label in self.labels]

    def logits(self, texts: Sequence[Text]) -> Floats:
        hypotheses = self.hypotheses()
        if not texts:
            return np.empty((0, len(hypotheses)), np.float32)
        pairs = [(text, each) for text in self.call.single(texts, "picks --classes for") for each in hypotheses]
        return super().logits(pairs)[:, self.entailment].reshape(len(texts), len(hypotheses))
