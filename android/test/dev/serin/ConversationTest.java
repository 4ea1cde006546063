package dev.serin;

import static dev.serin.Fixtures.assertFails;
import static org.junit.Assert.*;

import java.io.File;
import java.util.Iterator;
import org.junit.Test;

/** The model of tests/support/language.rs answers every message with "Olé!". */
public class ConversationTest {
  private static final String OLE = "Ol\u00e9!";

  private static Conversation start(ConversationOptions options) {
    try (LanguageModel model = LanguageModel.fromFile(new File(System.getenv("SERIN_TEST_MODELS"), "chat.litertlm"))) {
      assertEquals(320, model.getContextLength());
      return new Conversation(model, options);
    }
  }

  @Test
  public void streamsWholeCharactersAndKeepsTurns() {
    try (Conversation chat = start(new ConversationOptions().setSystemPrompt("Cheer."))) {
      assertEquals(StopReason.NONE, chat.getStopReason());
      assertEquals("O|l|\u00e9|!", String.join("|", chat.send("Hi")));
      assertEquals(StopReason.END_OF_TURN, chat.getStopReason());
      assertArrayEquals(new int[] {'O', 'l', 0xC3, 0xA9, '!'}, chat.getReplyTokens());
      int[] first = chat.getPromptTokens();

      assertEquals(OLE, String.join("", chat.send("Hi")));
      assertTrue(chat.getPromptTokens().length > first.length);
      chat.reset();
      chat.send("Hi");
      assertArrayEquals(first, chat.getPromptTokens());
    }
  }

  @Test
  public void stopsWhereItIsTold() {
    try (Conversation brief = start(new ConversationOptions().setMaxTokens(1));
        Conversation stopped = start(new ConversationOptions().addStopSequence("\u00e9!"))) {
      assertEquals("O", String.join("", brief.send("Hi")));
      assertEquals(StopReason.MAX_TOKENS, brief.getStopReason());
      assertEquals("Ol", String.join("", stopped.send("Hi")));
      assertEquals(StopReason.STOP_SEQUENCE, stopped.getStopReason());
    }
  }

  @Test
  public void aCancelOrAnotherMessageEndsAReply() {
    try (Conversation chat = start(new ConversationOptions())) {
      Iterator<String> cancelled = chat.send("Hi").iterator();
      assertEquals("O", cancelled.next());
      chat.cancel();
      assertFalse(cancelled.hasNext());
      assertEquals(StopReason.CANCELLED, chat.getStopReason());
      Iterable<String> next = chat.send("Hi");
      assertFalse(cancelled.hasNext());
      assertEquals(OLE, String.join("", next));
    }
  }

  @Test
  public void aSeedRepeatsASample() {
    ConversationOptions options = new ConversationOptions().setRaw(true).setMaxTokens(8).setSeed(-5);
    options.setTemperature(2).setTopK(50).setTopP(0.9f).setRepetitionPenalty(1.1f);
    try (Conversation first = start(options);
        Conversation second = start(options.setInterpreter(new InterpreterOptions().setThreads(2)));
        Conversation third = start(options.setSeed(6))) {
      String sample = String.join("", first.send("abc"));
      assertEquals(sample, String.join("", second.send("abc")));
      assertNotEquals(sample, String.join("", third.send("abc")));
    }
  }

  @Test
  public void badInputIsNamed() {
    assertFails(SerinException.class, "top-p", () -> start(new ConversationOptions().setTopP(2)));
    assertFails(SerinException.class, "tokeniser", () -> LanguageModel.fromFile(Fixtures.file("fixed")));
    try (Conversation chat = start(new ConversationOptions())) {
      assertFails(SerinException.class, "context holds 320", () -> chat.send("x".repeat(400)));
      assertEquals(OLE, String.join("", chat.send("Hi")));
    }
  }
}
