"""The model of tests/support/language.rs answers every message with "Olé!"."""

import pytest
import serin
from support import MODELS, path


def chat(**options):
    model = serin.LanguageModel.from_file(MODELS / "chat.litertlm")
    assert model.context_length == 320
    return serin.Conversation(model, **options)


def test_streams_whole_characters_and_keeps_turns():
    conversation = chat(system_prompt="Cheer.")
    assert conversation.stop_reason is None
    assert list(conversation.send("Hi")) == ["O", "l", "é", "!"]
    assert (conversation.stop_reason, conversation.reply_tokens) == ("end_of_turn", list("Olé!".encode()))
    first = conversation.prompt_tokens
    conversation.send("Hi")
    assert len(conversation.prompt_tokens) > len(first)
    conversation.reset()
    conversation.send("Hi")
    assert conversation.prompt_tokens == first


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [({"max_tokens": 1}, "O", "max_tokens"), ({"stop_sequences": ["é!"]}, "Ol", "stop_sequence")],
)
def test_stops_where_it_is_told(options, text, reason):
    conversation = chat(**options)
    assert ("".join(conversation.send("Hi")), conversation.stop_reason) == (text, reason)


def test_a_cancel_or_another_message_ends_a_reply():
    conversation = chat()
    cancelled = conversation.send("Hi")
    assert next(cancelled) == "O"
    conversation.cancel()
    assert (list(cancelled), conversation.stop_reason) == ([], "cancelled")
    later = conversation.send("Hi")
    assert (list(cancelled), "".join(later)) == ([], "Olé!")


def test_a_seed_repeats_a_sample():
    def sample(**more):
        sampling = {"temperature": 2, "top_k": 50, "top_p": 0.9, "repetition_penalty": 1.1}
        return "".join(chat(raw=True, max_tokens=8, **sampling, **more).send("abc"))

    assert sample(seed=5) == sample(seed=5, threads=2) != sample(seed=6)


def test_bad_input_is_named():
    with pytest.raises(serin.InvalidArgumentError, match="top-p"):
        chat(top_p=2)
    with pytest.raises(TypeError, match="stop_sequences"):
        chat(stop_sequences="one text")
    with pytest.raises(serin.Error, match="tokeniser"):
        serin.LanguageModel.from_file(path("fixed"))
    with pytest.raises(serin.LimitExceededError, match="context holds 320"):
        chat().send("x" * 400)
