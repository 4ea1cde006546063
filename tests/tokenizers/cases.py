"""Writes what `tokenizers`, `sentencepiece` and `transformers` make of many texts, for src/text/tests/peers.rs.

Usage: cases.py FOLDER [LINES]

Real tokenisers are downloaded. Those of Qwen, Llama and Gemma need an account or are large, so their settings are put
around a vocabulary that is trained here.
"""

import io
import json
import random
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
JSON_MODELS = [
    SMOLLM2,
    MULTILINGUAL_BERT,
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "openai-community/gpt2",
    "openai/whisper-tiny",
]
SENTENCEPIECE_MODELS = {"google-t5/t5-small": "spiece.model", "FacebookAI/xlm-roberta-base": "sentencepiece.bpe.model"}

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")
CASED_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

TRICKY_WORDS = "it's I'LL we'Re don't 'ſ 3.14159 1234567 ١٢٣ ½ Ⅻ ① ﬁ ＡＢ İ ΟΔΟΣ ǅ ß ﷺ ▁ ▁▁x ## ##ing … — $5 a_b x=y+1;"
TOKEN_SPELLINGS = "<s> </s> <unk> <mask> [MASK] [CLS] <|endoftext|> <|im_start|> <|im_ <extra_id_1> <|0.00|> <0x41> <b>"
ODDITIES = [
    *TRICKY_WORDS.split(),
    *TOKEN_SPELLINGS.split(),
    "Serin",
    *["👩‍👩‍👧", "🇯🇵", "👍🏽", "❤️", "e\u0301", "a\u0323\u0307", "\u1112\u1161\u11ab", "ｶﾞ", "\ufeff", "\u200b", "\xad"],
    *["\0", "\x1b", "\x7f", "\x85", "\ufffd", "\ue000", "𠀀", "𝒜", "a" * 120, "=" * 37, "do not", " ' "],
]
SPACES = [" "] * 24 + [""] * 6 + ["  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n ", "\xa0", "\u3000", ", ", ". ", "? "]


def make_lines(count: int) -> list[str]:
    """Words of a hundred languages, with characters of every block of Unicode 3.2 and what trips tokenisers up."""
    chance = random.Random(1)
    vocabulary = Tokenizer.from_file(hf_hub_download(MULTILINGUAL_BERT, "tokenizer.json")).get_vocab()
    by_script: dict[str, list[str]] = {}
    for piece in sorted(vocabulary):
        word = piece.removeprefix("##")
        by_script.setdefault(unicodedata.name(word[0], "?").split()[0], []).append(word)
    scripts = [words for words in by_script.values() if len(words) >= 40]
    # The peer's BERT stages have old Unicode tables, so a character must have kept its category since then.
    old = unicodedata.ucd_3_2_0
    stable = [c for c in map(chr, range(0x3400)) if old.category(c) == unicodedata.category(c) != "Cn"]

    def line() -> str:
        words = chance.choice([*scripts, *[by_script["LATIN"]] * 6])
        sources = chance.choices(
            [words, chance.choice(scripts), ODDITIES, stable], [16, 1, 2, 1], k=chance.randrange(24)
        )
        return chance.choice(["", "", "", " "]) + "".join(chance.choice(s) + chance.choice(SPACES) for s in sources)

    return [line() for _ in range(count)]


def trained(tokenizer: Tokenizer, lines: list[str], **options: Any) -> Tokenizer:
    kinds = {models.BPE: trainers.BpeTrainer, models.Unigram: trainers.UnigramTrainer}
    trainer = kinds[type(tokenizer.model)](vocab_size=6000, show_progress=False, **options)
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer


def byte_level(pattern: str, normalizer: Any, ignore_merges: bool) -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json"))
    tokenizer.model.ignore_merges = ignore_merges
    tokenizer.normalizer = normalizer
    words = pre_tokenizers.Split(Regex(pattern), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    start = processors.TemplateProcessing(single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
    return tokenizer


def with_byte_fallback(lines: list[str], normalizer: Any, pre_tokenizer: Any, strips: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<unk>", "<s>", "</s>"]
    trained(tokenizer, lines, special_tokens=special + [f"<0x{byte:02X}>" for byte in range(256)], limit_alphabet=1000)
    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = file["added_tokens"][: len(special)]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + ([decoders.Strip(" ", 1, 0)] if strips else []))
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["\n\n", "<b>"]])
    return tokenizer


def built_tokenizers(lines: list[str]) -> Iterator[tuple[str, Tokenizer]]:
    yield "like-llama3", byte_level(LLAMA3_WORDS, None, True)
    yield "like-qwen", byte_level(QWEN_WORDS, normalizers.NFC(), False)
    yield "like-phi4", byte_level(CASED_WORDS, None, False)
    spaces = normalizers.Replace(" ", "▁")
    yield "like-gemma", with_byte_fallback(lines, spaces, pre_tokenizers.Split(" ", "merged_with_previous"), False)
    yield "like-llama2", with_byte_fallback(lines, normalizers.Sequence([normalizers.Prepend("▁"), spaces]), None, True)
    yield "like-mistral", with_byte_fallback(lines, None, pre_tokenizers.Metaspace("▁", "first", False), True)

    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **affixes))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase(), normalizers.Strip()])
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.decoder = decoders.BPEDecoder()
    trained(tokenizer, lines, special_tokens=["<unk>"], limit_alphabet=1000, **affixes)
    tokenizer.add_tokens([AddedToken("Serin", single_word=True), AddedToken("<b>", lstrip=True, rstrip=True)])
    yield "affixes", tokenizer

    for behavior in ["removed", "merged_with_previous", "merged_with_next", "contiguous"]:
        tokenizer = Tokenizer.from_file(hf_hub_download("google-t5/t5-small", "tokenizer.json"))
        squeeze = normalizers.Replace(Regex(" {2,}"), " ")
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents(), squeeze])
        letters = pre_tokenizers.Split(Regex(r"[a-e\d]|(?:in)+"), behavior, invert=behavior == "merged_with_next")
        steps = [pre_tokenizers.Punctuation(behavior), letters, pre_tokenizers.Digits(), pre_tokenizers.Metaspace()]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        tokenizer.decoder = None
        yield behavior, tokenizer


def trained_sentencepiece(lines: list[str], **options: Any) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=5000,
        hard_vocab_limit=False,
        character_coverage=0.98,
        user_defined_symbols=["<b>", "\n\n", "Serin"],
        control_symbols=["<turn>"],
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def sentencepiece_models(lines: list[str]) -> Iterator[tuple[str, bytes]]:
    for repository, name in SENTENCEPIECE_MODELS.items():
        yield repository.split("/")[1], Path(hf_hub_download(repository, name)).read_bytes()
    exact = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    yield "like-llama2", trained_sentencepiece(lines, model_type="bpe", **exact)
    yield "like-gemma", trained_sentencepiece(lines, model_type="bpe", add_dummy_prefix=False, **exact)
    yield "bpe", trained_sentencepiece(lines, model_type="bpe")
    yield "unigram", trained_sentencepiece(lines, model_type="unigram", byte_fallback=True)


def json_cases(tokenizer: Tokenizer, lines: list[str]) -> Iterator[dict[str, Any]]:
    yield {"frame": tokenizer.encode("").ids, "size": max(tokenizer.get_vocab().values()) + 1}
    for line in lines:
        ids = tokenizer.encode(line, add_special_tokens=False).ids
        yield {"text": line, "ids": ids, "decoded": tokenizer.decode(ids)}


def sentencepiece_cases(model: bytes, lines: list[str]) -> Iterator[dict[str, Any]]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    yield {"frame": [id for id in [processor.bos_id()] if id >= 0], "size": processor.vocab_size()}
    for line in lines:
        # Serin recognises these, and the peer does not.
        for special in ["<s>", "</s>", "<unk>"]:
            line = line.replace(special, "x")
        ids = processor.encode(line)
        yield {"text": line, "ids": ids, "decoded": processor.decode([id for id in ids if id != processor.unk_id()])}


TEMPLATES = [
    # Tokens that are put together, filters, and the blocks' own white space.
    """{% for m in messages %}
    {% generation %}
{{ '<|im_' + 'start|>' }}{{ m.role | capitalize }}\r
{{ m.content | trim }}{% endgeneration %}{{ eos_token }}
  {% endfor %}
{{ bos_token }}{{ tools is none }} {{ none }}
""",
    # A template that looks into the messages.
    """{% set ns = namespace(last=-1) %}{% for m in messages[::-1] %}{% if m.role == 'user' %}
{% set ns.last = loop.revindex0 %}{% break %}{% endif %}{% endfor %}{% for m in messages %}
<|im_start|>{{ m.content.split(', ')[-1].lstrip('\\n').replace('. ', '!') }}
{% if '? ' in m.content or m.content.startswith(' ') %}<|endoftext|>{% endif %}{{ ns.last }}{% endfor %}""",
    "{{ messages | tojson }}<|im_end|>{{ messages[:2] | tojson(indent=2, sort_keys=true, ensure_ascii=true) }}",
]


def chat_cases(lines: list[str]) -> Iterator[dict[str, Any]]:
    config = json.loads(Path(hf_hub_download(SMOLLM2, "tokenizer_config.json")).read_text())
    tokens = {"bos_token": config["bos_token"], "eos_token": config["eos_token"]}
    peer = PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(SMOLLM2, "tokenizer.json"), **tokens)
    harmless = [line for line in lines[:1000] if not any(token in line for token in peer.get_added_vocab())]
    for template in [config["chat_template"], *TEMPLATES]:
        for start in range(0, len(harmless) - 4, 4):
            roles = ["system", "user", "assistant", "user"][start // 4 % 2 :]
            chat = [{"role": role, "content": text} for role, text in zip(roles, harmless[start:], strict=False)]
            ids = peer.apply_chat_template(chat, chat_template=template, add_generation_prompt=True, return_dict=False)
            yield {"template": template, **tokens, "messages": chat, "ids": ids}


def write(path: Path, tokenizer: bytes, cases: Iterator[dict[str, Any]]) -> None:
    path.with_suffix(".tokenizer").write_bytes(tokenizer)
    path.with_suffix(".cases").write_text("".join(json.dumps(case) + "\n" for case in cases))


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    lines = make_lines(int(sys.argv[2]) if len(sys.argv) > 2 else 10_000)
    training_lines = lines[:1500]
    for repository in JSON_MODELS:
        file = Path(hf_hub_download(repository, "tokenizer.json")).read_bytes()
        write(folder / f"json-{repository.split('/')[1]}", file, json_cases(Tokenizer.from_buffer(file), lines))
    for name, tokenizer in built_tokenizers(training_lines):
        write(folder / f"json-{name}", tokenizer.to_str().encode(), json_cases(tokenizer, lines))
    for name, model in sentencepiece_models(training_lines):
        write(folder / f"sentencepiece-{name}", model, sentencepiece_cases(model, lines))
    write(folder / "chats", Path(hf_hub_download(SMOLLM2, "tokenizer.json")).read_bytes(), chat_cases(lines))


if __name__ == "__main__":
    main()
