import numpy as np
import pytest

from polyseme.data.targets import Stretch
from polyseme.networks.crf import viterbi
from polyseme.tasks.tag_schemes import TagScheme


def labels(letters):
    return ["O", *(f"{letter}-{kind}" for kind in "xy" for letter in letters)]


@pytest.mark.parametrize(
    ("names", "tags", "spans"),
    [
        (labels("BI"), "B-x I-x B-x O B-y", [[0, 2], [2, 3], [4, 5]]),
        (labels("BI"), "I-x I-x B-x I-y O I-y", [[0, 2], [2, 3], [3, 4], [5, 6]]),
        (labels("BIES"), "B-x I-x E-x S-x O S-y", [[0, 3], [3, 4], [5, 6]]),
        (labels("BILU"), "B-x L-x U-x U-x", [[0, 2], [2, 3], [3, 4]]),
        (["O", "x", "y"], "x x y O x", [[0, 2], [2, 3], [4, 5]]),
        (["NOUN", "S"], "NOUN NOUN S", [[0, 1], [1, 2], [2, 3]]),
    ],
    ids=["BIO", "IOB1", "BIOES", "BILUO", "plain", "parts of speech"],
)
def test_the_scheme_follows_from_the_names(names, tags, spans):
    scheme, wanted = TagScheme(names), [names.index(tag) for tag in tags.split()]
    decoded = viterbi(np.eye(len(names), dtype=np.float32)[wanted], np.array([len(wanted)]), scheme.moves)
    assert decoded.tolist() == wanted
    assert scheme.spans(decoded).tolist() == spans


@pytest.mark.parametrize("letters", ["BI", "BIES", "BILU"])
def test_any_scores_decode_to_tags_that_spell_their_own_spans(letters):
    scheme, bounds = TagScheme(labels(letters), strict=True), np.arange(6)[:, None] + [0, 1]
    scores = np.random.default_rng(0).normal(size=(600, len(scheme.labels))).astype(np.float32)
    for tags in viterbi(scores, np.full(100, 6), scheme.moves).reshape(100, 6):
        spans = [Stretch(first, after, scheme.kinds[tags[first]]) for first, after in scheme.spans(tags)]
        assert scheme.tags([(bounds, spans)]).tolist() == tags.tolist()


def test_an_earlier_taggers_labels_and_scheme_are_kept():
    def extended(*names):
        return " ".join(TagScheme.covering(["per", "LOC"], entities=True, earlier=TagScheme(names)).labels)

    assert extended("I-PER", "O") == "I-PER O B-PER B-LOC I-LOC"
    assert extended("O", "B-PER", "I-PER", "L-PER", "U-PER") == "O B-PER I-PER L-PER U-PER B-LOC I-LOC L-LOC U-LOC"
    assert extended("NOUN", "VERB") == "O B-LOC I-LOC B-per I-per"


@pytest.mark.parametrize("names", ["O PER-B PER-I", "O PER_B PER_I", "O B-PER M-PER", "O b-PER i-PER"])
def test_a_models_tags_may_be_spelled_as_a_files_may(names):
    scheme = TagScheme(names.split())
    assert scheme.spans(np.array([1, 2, 0, 1])).tolist() == [[0, 2], [3, 4]]
    wider = TagScheme.covering(["LOC"], entities=True, earlier=scheme)
    assert ("".join(wider.roles), wider.kinds.tolist()) == ("OBIBI", ["", "PER", "PER", "LOC", "LOC"])
