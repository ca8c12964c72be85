"""JSON that nests questions under their passage, as SQuAD and RACE do, unfolded into a record for each question."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from polyseme.data.table import Skipped

Item = tuple[int, object]


def nested_format(item: object) -> str | None:
    if not isinstance(item, Mapping):
        return None
    if "article" in item and isinstance(item.get("questions"), list) and isinstance(item.get("options"), list):
        return "race"
    paragraphs = item.get("paragraphs", [item])
    has_questions = isinstance(paragraphs, list) and any(
        isinstance(each, dict) and "qas" in each for each in paragraphs
    )
    return "squad" if has_questions else None


def unfolded(items: Iterable[Item], format: str) -> Iterator[Item]:
    """Each question keeps the line of the item that held it."""
    for line, item in items:
        if isinstance(item, Skipped):
            yield line, item
        else:
            for found in _race(item) if format == "race" else _squad(item):
                yield line, Skipped(line, found, malformed=True) if isinstance(found, str) else found


def _race(passage: Any) -> Iterator[dict[str, Any] | str]:
    if nested_format(passage) != "race":
        yield "no article, questions and options"
        return
    questions, options = passage["questions"], passage["options"]
    answers = passage.get("answers") or [""] * len(questions)
    if not isinstance(answers, list) or not len(questions) == len(options) == len(answers):
        yield "unequal numbers of questions, options and answers"
        return
    for question, choices, answer in zip(questions, options, answers, strict=True):
        yield {"article": passage["article"], "question": question, "options": choices, "answer": answer}


def _squad(article: Any) -> Iterator[dict[str, Any] | str]:
    paragraphs = article.get("paragraphs", [article]) if isinstance(article, Mapping) else None
    for paragraph in paragraphs if isinstance(paragraphs, list) else [None]:
        if not isinstance(paragraph, Mapping) or not isinstance(paragraph.get("qas"), list):
            yield "a paragraph without qas"
            continue
        for asked in paragraph["qas"]:
            try:
                answers = [] if asked.get("is_impossible") is True else asked.get("answers") or []
                yield {
                    "id": asked.get("id", ""),
                    "title": article.get("title", ""),
                    "context": paragraph["context"],
                    "question": asked["question"],
                    "answers": {
                        "text": [answer["text"] for answer in answers],
                        "answer_start": [int(answer["answer_start"]) for answer in answers],
                    },
                }
            except KeyError as error:
                yield f"no {error.args[0]}"
            except (AttributeError, TypeError, ValueError, OverflowError):
                yield "a question not laid out as in SQuAD"
