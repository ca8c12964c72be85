"""What people call their columns, in English and Korean."""

import re
from collections.abc import Collection
from functools import lru_cache

from polyseme.data.labels import fold
from polyseme.data.limits import MOST_COLUMNS
from polyseme.options import Task


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _names(words: str) -> tuple[str, ...]:
    """Whole names as `plain` spells them, the likeliest first."""
    return tuple(name.replace("_", " ") for name in words.split())


_ID = _set("id ids idx index no num number key guid uid uuid unnamed 번호 순번 연번 아이디")
_TEXT = _set(
    "text texts sentence sentences sent string review reviews document doc content contents comment comments body "
    "message tweet utterance feedback input prompt prompts "
    "프롬프트 문장 내용 텍스트 본문 리뷰 후기 댓글 문서 발화 메시지 의견"
)
_SIDE_TEXT = _set(
    "title subject headline summary description question questions query answer premise hypothesis "
    "제목 요약 설명 질문 문의 답변 전제 가설"
)
_LABEL = _set("label labels class target 라벨 레이블 정답 클래스")
_KIND = _set(
    "sentiment polarity emotion intent category topic tag rating stars "
    "emotions intents categories topics tags genres "
    "감성 감정 긍부정 의도 분류 카테고리 범주 주제 유형 평점 별점 태그"
)
_SCORE = _set("score similarity relatedness 점수 유사도")
_QUALIFIERS = _set("customer user product movie gold pair name date a b start right correct ner 고객 상품 날짜")
_CHOICE = _set("choice option ending alternative candidate answer sol solution quiz 보기 선택지 선지")
_LANGUAGES = _set(
    "en ko de fr es ja zh ru pt vi eng kor deu fra english korean german french spanish japanese chinese russian "
    "한국어 영어 일본어 중국어 독일어 프랑스어 스페인어 한글 영문 국문"
)
_ROLES = _set(
    "context passage paragraph article dialogue source src tgt output translation reference completion instruction "
    "response anchor answers options choices tokens entities spans "
    "지문 문맥 문제 원문 번역문 요약문 대화 입력 출력 지시문 응답 토큰 개체명"
)
_KNOWN = _ID | _TEXT | _SIDE_TEXT | _LABEL | _KIND | _SCORE | _QUALIFIERS | _CHOICE | _LANGUAGES | _ROLES

WORDS = _names("tokens words chars characters token 토큰 단어")
TAGS = _names("ner_tags ner tags labels label spans entities upos pos_tags pos xpos tag 태그 개체명 품사 라벨")
QUESTIONS = _names("question questions question_text question_stem query prompt 질문 문제")
CONTEXTS = _names("context passage paragraph article story document premise text 지문 문맥 본문 문단 문서 내용")
ANSWERS = _names("answers answers_text answer answer_text 정답 답변 답")
ANSWER_STARTS = _names("answers_answer_start answer_start answer_starts start 시작 시작_위치 정답_위치")
CHOICE_LISTS = _names("options choices choices_text endings candidates alternatives 보기 선택지 선지")
RIGHT_CHOICES = _names(
    "label answer answer_key answer_right_ending answer_index answer_idx correct_answer correct right gold target "
    "정답 정답_번호 정답번호 답 라벨"
)
MATCHES = [_names(pair) for pair in ("anchor positive", "query positive", "query passage", "query document")]
REWRITINGS: list[tuple[tuple[str, ...], tuple[str, ...], Task]] = [
    (
        _names("prompt instruction 프롬프트 지시문 지시"),
        _names("completion response output answer 응답 출력 답변"),
        "lm",
    ),
    (
        _names(
            "source source_text src input inputs input_text original dialogue article document text body sentence "
            "원문 입력 대화 본문 문서 내용 문장"
        ),
        _names(
            "target targets target_text tgt output outputs output_text translation summary summaries highlights "
            "reference references 번역문 번역 요약문 요약 출력"
        ),
        "seq2seq",
    ),
]
REFERENCE_LISTS = _names("targets outputs summaries references answers")
_PAIRS = [
    ("premise", "hypothesis"),
    ("text", "text pair"),
    ("question", "sentence"),
    ("question", "answer"),
    ("source", "target"),
    ("query", "passage"),
    ("전제", "가설"),
    ("질문", "답변"),
]

# Korean joins its words, as in 리뷰내용, so the known ones are picked out of a run of letters.
_KOREAN = "|".join(sorted((word for word in _KNOWN if not word.isascii()), key=len, reverse=True))
_WORD = re.compile(rf"{_KOREAN}|(?:(?!{_KOREAN})[^\W\d_])+")
_REMARK = re.compile(r"^\d|^no\b|[.!?]$")  # 5 stars, no comment, class!
_NUMBERED = re.compile(r"(.*?) ?(\d{1,2}|(?<!\S)[a-j])")
_LONGEST_NAME = 40


def is_known(name: str) -> bool:
    """Whether a cell is made of column names alone, and so is hardly data."""
    if len(name) > _LONGEST_NAME or _REMARK.search(fold(name)):
        return False
    words = _words(name)
    return _KNOWN.issuperset(words) and not _QUALIFIERS.issuperset(words)


def is_id(name: str) -> bool:
    return _ends_in(name, _ID) and not label_rank(name)


def text_rank(name: str) -> int:
    """How surely a name means the text: 0 for not at all."""
    if label_rank(name):
        return 0
    return 3 if fold(name) in ("text", "텍스트") else 2 if _ends_in(name, _TEXT) else int(_ends_in(name, _SIDE_TEXT))


def label_rank(name: str) -> int:
    """How surely a name means the label: 0 for not at all."""
    words = _words(name)
    if fold(name).rpartition(".")[2] in _LABEL or words == ["gold", "label"]:
        return 4
    if _LABEL.intersection(words):
        return 3
    return 2 if _ends_in(name, _KIND) else int(_ends_in(name, _SCORE))


def is_score(name: str) -> bool:
    return _ends_in(name, _SCORE)


def is_choice(stem: str) -> bool:
    """Columns that are just A, B and C have no stem."""
    return not stem or _ends_in(stem, _CHOICE)


def is_language(name: str) -> bool:
    return plain(name).removeprefix("translation ") in _LANGUAGES or bool(re.fullmatch(r"translation\.\w+", name))


@lru_cache(MOST_COLUMNS)  # each search for a column spells them all
def plain(name: str) -> str:
    """`answerKey`, `Answer_Key` and `answer.key` are all `answer key`."""
    return " ".join(re.findall(r"[^\W_]+", _spaced(name)))


def numbered(name: str) -> tuple[str, int] | None:
    """The stem and the place of a name such as `ending0` or `option_b`. Letters count from 1."""
    if not (found := _NUMBERED.fullmatch(plain(name))):
        return None
    return found[1], int(found[2]) if found[2].isdecimal() else ord(found[2]) - ord("a") + 1


def are_pair(first: str, second: str) -> bool:
    """As premise and hypothesis are, or two text names that follow each other, as with 1 and 2, or a and b."""
    if (" ".join(_words(first)), " ".join(_words(second))) in _PAIRS:
        return True
    stem = re.sub(r"[_ ]a$", "", fold(first))
    following = re.sub(r"\d", lambda digit: str(int(digit[0]) + 1), re.sub(r"(?<=[_ ])a$", "b", fold(first)))
    return fold(first) != following == fold(second) and text_rank(stem) > 0


def _ends_in(name: str, words: Collection[str]) -> bool:
    return any(last in words for last in _words(name)[-1:])


def _words(name: str) -> list[str]:
    return _WORD.findall(_spaced(name))


def _spaced(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
