"""Fine-tuning as a scikit-learn classifier."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from polyseme.data.label_lists import holds_label_lists
from polyseme.data.labels import label_key
from polyseme.data.records import as_plain, as_text
from polyseme.errors import DataError, OptionError
from polyseme.extras import needing
from polyseme.model import Model, load
from polyseme.networks.loading import unmap
from polyseme.options import FinetuneOptions, HardwareOptions, InspectOptions
from polyseme.options.checking import checked, only
from polyseme.workflows.finetune import finetune

with needing("sklearn", "polyseme.sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

_COLUMNS = ["text", "text_pair"]


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the options of `finetune`. X is texts, or one or two columns of them. `model_` is the fitted `Model`."""

    classes_: NDArray[Any]
    model_: Model

    def __init__(self, **options: Unpack[FinetuneOptions]) -> None:
        self.set_params(**dict.fromkeys(FinetuneOptions.__annotations__) | options)  # type: ignore[arg-type]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options that have been given."""
        return {name: value for name, value in only(vars(self), FinetuneOptions).items() if value is not None}

    def set_params(self, **options: Unpack[FinetuneOptions]) -> Self:
        checked(dict.fromkeys(options), FinetuneOptions)  # the names only: scikit-learn leaves values until `fit`
        for name, value in options.items():
            setattr(self, name, value)
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Fine-tunes from the starting model, holding out its own validation rows."""
        options = self.get_params()
        if unused := only(options, InspectOptions):
            raise OptionError(f"TextClassifier learns y from X, so it has no {next(iter(unused))!r}. Leave it out.")
        rows, labels = self._rows(X, reset=True), column_or_1d(np.asarray(y), warn=True)
        if len(labels) != len(rows):
            raise DataError(f"X has {len(rows):,} rows and y has {len(labels):,}. Give one label for each.")
        if any(as_plain(label) is None for label in labels):
            raise DataError("Some labels in y are missing. Leave those rows out.")
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        names = _names(classes)
        options = {"baseline": False, **options, "task": "classify", "text": list(rows[0]), "label": "label"}
        labelled = [row | {"label": names[index]} for row, index in zip(rows, indices, strict=True)]
        with TemporaryDirectory() as folder:
            self.model_ = finetune(labelled, out=Path(folder, "model"), **options)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, as `y` had it."""
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(rows, classes), in the order of `classes_`."""
        check_is_fitted(self, "model_")
        results = self.model_.predict(self._rows(X, reset=False))
        # The model may know more labels, from an earlier one, or fewer, where a class had only blank texts.
        spellings = {label_key(label): label for label in self.model_.labels}
        names = [spellings.get(label_key(name)) for name in _names(self.classes_)]
        scores = np.array([[result.scores.get(name, 0.0) for name in names] for result in results])
        return np.asarray(scores / scores.sum(1, keepdims=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its folder's files, which load on any hardware."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with TemporaryDirectory() as folder:
                self.model_.save(out := Path(folder, "model"))
                files = filter(Path.is_file, out.rglob("*"))
                state["model_"] = {file.relative_to(out).as_posix(): file.read_bytes() for file in files}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            with TemporaryDirectory() as folder:
                for name, content in state["model_"].items():
                    (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
                hardware = only(state, HardwareOptions)
                self.model_ = load(folder, **hardware | {"device": "cpu" if state["device"] == "cpu" else "auto"})
                unmap(self.model_._network)

    def _rows(self, X: Any, reset: bool) -> list[dict[str, str]]:
        cells = np.asarray(X, dtype=object)
        cells = cells[:, None] if cells.ndim == 1 else cells
        is_table = cells.ndim == 2 and len(cells) and cells.shape[1] in (1, 2)
        if not is_table or any(isinstance(cell, Collection) and not isinstance(cell, str) for cell in cells.flat):
            raise DataError(f"X must be a list of texts, or one or two columns of them, not {X!r:.60}.")
        # Only a pair's columns can be mixed up, so only their names are checked.
        validate_data(self, X if cells.shape[1] == 2 else cells, reset=reset, skip_check_array=True)
        return [dict(zip(_COLUMNS, map(as_text, row), strict=False)) for row in cells]


def _names(classes: NDArray[Any]) -> list[str]:
    """As they are spelled, unless a table of them would be read otherwise: `a` and `A` as one, `a,b` as two."""
    names = [str(each) for each in classes]
    are_plain = len({label_key(name.rstrip(".")) for name in names} - {""}) == len(names) and not holds_label_lists(
        names
    )
    return names if are_plain else [f"class {index}" for index in range(len(names))]
