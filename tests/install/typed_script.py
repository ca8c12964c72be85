"""A user's script, for mypy. An `ignore` that is not needed fails, so each one shows that a mistake is caught."""

from typing import assert_type

import polyseme
from polyseme.sklearn import TextClassifier

model = polyseme.finetune("reviews.csv", out="sentiment", epochs=2, precision="fp32")
assert_type(model, polyseme.Model)
assert_type(polyseme.load("sentiment").generate(["Once"], max_new_tokens=5), list[str])
assert_type(model.neighbors("king")[0].score, float)
assert_type(TextClassifier(lr=1e-4).fit(["a"], [0]).model_, polyseme.Model)

polyseme.load("sentiment", precision="fp16")  # type: ignore[arg-type]
model.embed(["A text."], layers=2)  # type: ignore[call-arg]
