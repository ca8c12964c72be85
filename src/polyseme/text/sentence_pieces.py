"""A SentencePiece model, rebuilt as a `tokenizers` pipeline so that it can be saved as tokenizer.json."""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from polyseme.errors import ModelError
from polyseme.files import damaged, read_bytes
from polyseme.text.schemes import SENTINEL, Scheme
from polyseme.text.settings import Settings, stated_specials

Scored = list[tuple[str, float]]
_MOST_SENTINELS = 100_000


def read_model(file: Path) -> Any:
    """The file as a protobuf message."""
    from google.protobuf.message import DecodeError
    from sentencepiece import sentencepiece_model_pb2

    try:
        model = sentencepiece_model_pb2.ModelProto.FromString(read_bytes(file))  # type: ignore[attr-defined]
    except DecodeError as error:
        raise damaged(file, "it is no SentencePiece model") from error
    if not model.HasField("normalizer_spec"):  # it follows the pieces, so a file that was cut short lacks it
        raise damaged(file, "it is incomplete")
    for option in ("byte_fallback", "treat_whitespace_as_suffix"):
        if getattr(model.trainer_spec, option):
            raise _unimplemented(file, option)
    return model


def converted(file: Path, scheme: Scheme, settings: Settings) -> tokenizers.Tokenizer:
    model, stated = read_model(file), stated_specials(scheme, settings)
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    unknown = model.trainer_spec.unk_id
    if scheme.leading:
        pieces[:3], unknown = [(stated[role].content, 0.0) for role in scheme.leading], scheme.leading.index("unk")
    count = settings.get("extra_ids", scheme.sentinels)
    if count > _MOST_SENTINELS:
        raise ValueError(f"its settings ask for {count:,} extra_ids, and the limit is {_MOST_SENTINELS:,}")
    sentinels = [SENTINEL.format(number) for number in reversed(range(count))]
    pieces += [(sentinel, 0.0) for sentinel in sentinels]

    backend = tokenizers.Tokenizer(_splitting_model(file, model.trainer_spec, pieces, unknown))
    backend.normalizer = _normalizer(model.normalizer_spec.precompiled_charsmap, scheme, settings)
    prepend = "always" if settings.get("add_prefix_space") is not False else "never"
    steps: list[pre_tokenizers.PreTokenizer] = [pre_tokenizers.WhitespaceSplit()] * scheme.splits_at_whitespace
    steps += [pre_tokenizers.Punctuation()] * bool(settings.get("split_by_punct"))
    backend.pre_tokenizer = pre_tokenizers.Sequence([*steps, pre_tokenizers.Metaspace(prepend_scheme=prepend)])
    backend.decoder = decoders.Metaspace(prepend_scheme=prepend)
    controls = [piece.piece for piece in model.pieces if piece.type == piece.CONTROL]
    backend.add_special_tokens([token for token in controls + sentinels if backend.token_to_id(token) is not None])
    return backend


def _splitting_model(file: Path, trainer: Any, pieces: Scored, unknown: int) -> models.Model:
    if trainer.model_type == trainer.UNIGRAM:
        return models.Unigram(pieces, unknown, byte_fallback=False)
    if trainer.model_type != trainer.BPE:
        raise _unimplemented(file, f"the model type {trainer.ModelType.Name(trainer.model_type)}")
    # SentencePiece stores no merges: it joins whichever neighbours make the piece with the best score.
    ids = {piece: index for index, (piece, _) in enumerate(pieces)}
    merges = [
        (piece[:cut], piece[cut:])
        for piece, _ in sorted(pieces, key=lambda scored: -scored[1])
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    return models.BPE(ids, merges, unk_token=pieces[unknown][0], fuse_unk=True)


def _normalizer(character_map: bytes, scheme: Scheme, settings: Settings) -> normalizers.Normalizer:
    steps: list[normalizers.Normalizer] = []
    if scheme.folds:
        steps += [normalizers.Replace("``", '"'), normalizers.Replace("''", '"')]
        steps += [] if settings.get("keep_accents") else [normalizers.NFKD(), normalizers.StripAccents()]
    if scheme.has_case_option and settings.get("do_lower_case", scheme.folds):
        steps.append(normalizers.Lowercase())
    if character_map:
        steps.append(normalizers.Precompiled(character_map))
    if not scheme.splits_at_whitespace:
        steps += [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Replace(Regex(r" \z"), "")]
    return normalizers.Sequence(steps)


def _unimplemented(file: Path, option: str) -> ModelError:
    return ModelError(f"{file} uses SentencePiece's {option}, which Polyseme does not implement. Choose another model.")
