"""What a corpus's argument says: its files, the name that it was given, and its languages."""

from typing import NamedTuple

from polyseme.data.folders import aligned_names, exists, is_folder
from polyseme.files import as_path

_ISO_639 = """
    af am ar az ba be bg bn bo br bs ca cs cy da de el en eo es et eu fa ff fi fo fr fy ga gd gl gu ha he hi hr ht hu
    hy id ig is it ja jv ka kk km kn ko ku ky la lb lg ln lo lt lv mg mi mk ml mn mr ms mt my nb ne nl nn no oc om or
    pa pl ps pt ro ru rw sa sd si sk sl sn so sq sr ss st su sv sw ta te tg th ti tk tl tn tr tt ug uk ur uz vi wo xh
    yi yo zh zu"""
_WRAPPINGS = (".gz", ".xz", ".bz2", ".txt")


class Argument(NamedTuple):
    paths: tuple[str, ...]
    """A file or a folder, or two aligned files."""
    given_name: str | None
    stem: str
    languages: tuple[str, ...]


def parse_argument(text: str) -> Argument:
    """`path`, `NAME=path`, `A,B`, `NAME=A,B` or `en=A,de=B`. A path that exists is never taken apart."""
    sides = aligned_names(text, lambda side: exists(_named(side)[1])) or (text,)
    given, paths = zip(*map(_named, sides), strict=True)
    stems, endings = zip(*map(_stem_and_language, paths), strict=True)
    if len(sides) == 1:
        return Argument(paths, given[0], stems[0], tuple(filter(None, [given[0] or endings[0]])))
    name = None if given[1] else given[0]
    codes = endings if name else tuple(code or ending for code, ending in zip(given, endings, strict=True))
    return Argument(paths, name, stems[0], codes if all(codes) else ())


def _named(text: str) -> tuple[str | None, str]:
    name, _, path = text.partition("=")
    is_path = exists(text) or not (name and path) or any(mark in name for mark in "/\\")
    return (None, text) if is_path else (name, path)


def _stem_and_language(name: str) -> tuple[str, str | None]:
    """`train` and `en`, for `train.en.gz` or `train.en.txt`."""
    path = as_path(name)
    if is_folder(name):
        return path.resolve().name, None
    while path.suffix.lower() in _WRAPPINGS:
        path = path.with_suffix("")
    return path.stem, path.suffix[1:] if path.suffix[1:] in _ISO_639.split() else None
