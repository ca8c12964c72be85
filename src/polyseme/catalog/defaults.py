"""The checkpoints that a run starts from when none is named. docs/performance.md has the measurements."""

ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LICENCES = {ENGLISH: "MIT", MULTILINGUAL: "Apache-2.0"}

MOST_FOREIGN_LETTERS = 0.1  # for the English model
MOST_UNREADABLE_LETTERS = 0.3  # for any model
