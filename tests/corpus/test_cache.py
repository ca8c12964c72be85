import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from filelock import FileLock

from polyseme.corpus import cache as caching
from polyseme.corpus.cache import cache_folder, tokenised
from polyseme.corpus.passages import cut
from polyseme.data.corpora import read_corpus
from polyseme.errors import DataError, OutputError
from polyseme.text.tokenizer import Tokenizer
from tests.text.stand_ins import model_type, save_tokenizer


@pytest.fixture
def builds(monkeypatch):
    built, write = [], caching.write_tokens
    monkeypatch.setattr(caching, "write_tokens", lambda *arguments: (built.append(1), write(*arguments)))
    return built


def ids_in(tokens):
    return tokens.ids.read(0, len(tokens)).tolist()


def test_the_folder_is_private_and_follows_the_environment(tmp_path, monkeypatch):
    assert cache_folder() == tmp_path / "cache"
    monkeypatch.delenv("POLYSEME_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_folder() == tmp_path / "xdg" / "polyseme"
    assert os.name == "nt" or stat.S_IMODE(cache_folder().stat().st_mode) == 0o700


def test_only_a_change_that_matters_tokenises_again(tmp_path, tokenizer, tokens_of, builds):
    path = tmp_path / "a.txt"
    path.write_text("W2 W3. W4")
    assert ids_in(tokens_of(path)) == [2, 3, 0, 4]
    path = path.rename(tmp_path / "moved.txt")
    tokenised(read_corpus([path], {})[0], replace(tokenizer, limit=8), False)
    assert len(builds) == 1
    tokens_of(path, by_sentence=True)
    path.write_text("W2 W3. W5")
    assert ids_in(tokens_of(path)) == [2, 3, 0, 5] and len(builds) == 3


def test_columns_and_sides_have_caches_of_their_own(tmp_path, tokenizer):
    (path := tmp_path / "a.csv").write_text("title,text\nW2,W3\nW4,W5\n")
    sources = [read_corpus([path], {"text": column})[0] for column in ("title", "text")]
    sources += read_corpus([[("W6", "W7")]], {})[0].sides()
    assert [ids_in(tokenised(source, tokenizer, False)) for source in sources] == [[2, 4], [3, 5], [6], [7]]


def test_ids_take_the_narrowest_type(tokens_of, monkeypatch):
    monkeypatch.setattr("polyseme.corpus.tokens._BATCH", 32)
    for last, width in ((255, 1), (256, 2)):
        tokens = tokens_of([*["W9 W8"] * 40, f"W{last}"])
        assert ids_in(tokens) == [9, 8] * 40 + [last]
        assert (tokens.folder / "ids").stat().st_size == 81 * width


@pytest.mark.parametrize("name", ["ids", "documents", "breaks", "manifest.json"])
def test_a_truncated_cache_is_rebuilt(tokens_of, builds, name):
    file = tokens_of(["W2. W3. W4"], True).folder / name
    file.write_bytes(file.read_bytes()[:-2])
    assert ids_in(tokens_of(["W2. W3. W4"], True)) == [2, 0, 3, 0, 4] and len(builds) == 2


@pytest.mark.parametrize("name", ["ids", "documents", "breaks"])
def test_a_changed_cache_is_rebuilt(tokens_of, name):
    whole = (file := tokens_of(["W2. W3. W4"], True).folder / name).read_bytes()
    file.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
    assert (tokens_of(["W2. W3. W4"], True).folder / name).read_bytes() == whole


def test_what_a_killed_run_left_is_removed_but_not_what_is_being_written(tokens_of, cache):
    folder = tokens_of(["W2"]).folder
    folder.rename(folder.with_suffix(".draft"))
    for name in ("dead", "alive"):
        (cache / f"{name}.draft").mkdir()
    with FileLock(cache / "alive.lock"):
        assert ids_in(tokens_of(["W2"])) == [2]
    assert [draft.name for draft in cache.glob("*.draft")] == ["alive.draft"]


def test_many_may_ask_at_once(tokens_of, builds):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: len(tokens_of(["W2 W3"] * 2000)), range(4)))
    assert found == [4000] * 4 and len(builds) == 1


def test_a_full_disk_is_told_and_leaves_nothing(tokens_of, cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("polyseme.corpus.tokens._append", refuse)
    with pytest.raises(OutputError, match=r"disk is full.*POLYSEME_CACHE"):
        tokens_of(["W2"])
    assert not any(path.is_dir() for path in cache.iterdir())


def test_a_file_that_changes_meanwhile_is_not_cached(tmp_path, tokenizer):
    (path := tmp_path / "a.txt").write_text("W2")
    [source] = read_corpus([path], {})
    source.digests()
    path.write_text("W2 W3")
    with pytest.raises(DataError, match=r"a\.txt changed"):
        tokenised(source, tokenizer, False)


def test_documents_without_tokens_are_counted(tokens_of):
    assert tokens_of(["~", "W2"]).blank == 1
    assert tokens_of([("W2", "~"), ("~", "W3"), ("W4", "W5")]).blank == 2
    with pytest.raises(DataError, match="no token"):
        tokens_of(["~"])


@pytest.mark.parametrize("kind", ["marian-separate", "m2m-100"])
def test_second_sides_are_split_as_targets(tmp_path, kind):
    save_tokenizer(tmp_path, kind)
    tokenizer = Tokenizer.load(tmp_path, limit=64, segments=1, config={"model_type": model_type(kind)})
    (tmp_path / "a.en").write_text("the film was good")
    (tmp_path / "a.ko").write_text("영화 정말 좋다", encoding="utf-8")
    [source] = read_corpus([f"{tmp_path}/a.en,{tmp_path}/a.ko"], {})
    [passage] = cut(tokenised(source, tokenizer, False), 64)
    assert passage.ids.tolist() == tokenizer.pieces(["the film was good"])[0].tolist()
    assert passage.second.tolist() == tokenizer.pieces(["영화 정말 좋다"], target=True)[0].tolist()
