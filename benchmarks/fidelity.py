"""How near a contender's output is to fp32's."""

from typing import NamedTuple

import numpy as np

MEAN_COSINE, WORST_COSINE, SAME_LABELS, PERPLEXITY = 0.999, 0.99, 0.99, 0.01


class Fidelity(NamedTuple):
    text: str = ""
    faithful: bool | None = None  # None where no bar is set

    def __str__(self):
        return self.text + {True: ", faithful", False: ", not faithful", None: ""}[self.faithful]


def judge(verb, reference, output):
    match verb:
        case "embed":
            first, second = (np.array(each, np.float64) for each in (reference, output))
            cosines = (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
            mean, worst = cosines.mean(), cosines.min()
            return Fidelity(f"cosine {mean:.4f} / {worst:.4f}", bool(mean >= MEAN_COSINE and worst >= WORST_COSINE))
        case "logprob":
            mark, own = (np.exp(-np.divide(*np.sum(each, 0))) for each in (reference, output))
            return Fidelity(f"perplexity {own:.2f} ({own / mark - 1:+.2%})", bool(abs(own / mark - 1) <= PERPLEXITY))
        case "rank":
            return Fidelity(f"correlation {np.corrcoef(reference, output)[0, 1]:.4f}")
        case "evaluate":
            return Fidelity(f"accuracy {output['accuracy'] - reference['accuracy']:+.3f}")
    share = np.mean([first == second for first, second in zip(reference, output, strict=True)])
    if verb == "generate":  # one near tie changes all that follows, so perplexity is the judge
        return Fidelity(f"same text {share:.0%}")
    return Fidelity(f"same result {share:.1%}", bool(share >= SAME_LABELS))
