package dev.serin;

import static dev.serin.Fixtures.*;
import static org.junit.Assert.*;

import java.io.File;
import java.io.FileDescriptor;
import java.io.RandomAccessFile;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.List;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

public class ModelTest {
  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  private static void assertIsDigits(Model model) {
    try (model;
        Interpreter interpreter = new Interpreter(model)) {
      assertReadsSeven(interpreter);
    }
  }

  @Test
  public void loadsAFile() {
    assertIsDigits(Model.fromFile(file("digits")));
  }

  @Test
  public void loadsBuffersFromTheirPosition() throws Exception {
    byte[] bytes = bytes("digits");
    for (ByteBuffer buffer : List.of(ByteBuffer.allocate(bytes.length + 3), direct(bytes.length + 3))) {
      buffer.position(3).put(bytes).position(3);
      assertIsDigits(Model.fromBuffer(buffer.asReadOnlyBuffer()));
      assertIsDigits(Model.fromBuffer(buffer));
      assertEquals(3, buffer.position());
    }
  }

  @Test
  public void keepsADirectBufferAlive() throws Exception {
    byte[] bytes = bytes("digits");
    Model model = Model.fromBuffer(direct(bytes.length).put(bytes).flip());
    for (int i = 0; i < 4; i++) {
      System.gc();
      direct(bytes.length);
    }
    assertIsDigits(model);
  }

  @Test
  public void loadsPartOfADescriptor() throws Exception {
    byte[] bytes = bytes("digits");
    Model model;
    try (RandomAccessFile apk = new RandomAccessFile(folder.newFile(), "rw")) {
      apk.seek(1001);
      apk.write(bytes);
      Field number = FileDescriptor.class.getDeclaredField("fd");
      number.setAccessible(true);
      int descriptor = number.getInt(apk.getFD());
      model = Model.fromDescriptor(descriptor, 1001, bytes.length);
      assertThrows(SerinException.Io.class, () -> Model.fromDescriptor(descriptor, 1001, 1 << 20));
      assertFails(SerinException.InvalidArgument.class, "offset", () -> Model.fromDescriptor(descriptor, -1, 8));
    }
    assertIsDigits(model);
    assertFails(SerinException.Io.class, "descriptor -1", () -> Model.fromDescriptor(-1, 0, 8));
  }

  @Test
  public void describesItself() {
    try (Model model = Model.fromFile(file("arithmetic"))) {
      assertEquals(List.of("serving_default"), model.getSignatures());
      assertArrayEquals("hello".getBytes(), model.metadata("note"));
      assertNull(model.metadata("other"));
    }
    assertTrue(Serin.version().matches("\\d+\\.\\d+\\.\\d+"));
  }

  @Test
  public void namesWhatIsWrongWithAFile() throws Exception {
    assertFails(SerinException.Io.class, "absent 🐦", () -> Model.fromFile(new File("absent 🐦")));
    File text = Files.writeString(folder.newFile().toPath(), "this is no model at all").toFile();
    assertThrows(SerinException.UnknownFormat.class, () -> Model.fromFile(text));
    assertThrows(SerinException.class, () -> Model.fromBuffer(direct(0)));
    byte[] bytes = bytes("digits");
    assertThrows(SerinException.InvalidModel.class, () -> Model.fromBuffer(ByteBuffer.wrap(bytes, 0, 100)));
    assertThrows(NullPointerException.class, () -> Model.fromFile(null));
  }

  @Test
  public void holdsAModelToItsLimits() {
    ModelOptions options = new ModelOptions().setLimit(Limit.NODES, 2);
    assertFails(SerinException.LimitExceeded.class, "nodes", () -> Model.fromFile(file("digits"), options));
  }

  @Test
  public void namesEveryMissingOperator() {
    SerinException error = assertFails(SerinException.Unsupported.class, "FlexUnheard", () -> interpreter("missing"));
    assertTrue(error.getMessage().contains(" Unheard"));
  }
}
