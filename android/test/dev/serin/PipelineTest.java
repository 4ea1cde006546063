package dev.serin;

import static dev.serin.Fixtures.assertFails;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import android.graphics.ImageFormat;
import android.media.FakeImage;
import android.media.Image;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.Test;

public final class PipelineTest {
  private static byte[] photo() throws IOException {
    return Files.readAllBytes(new File(System.getenv("SERIN_TEST_MODELS"), "seven.png").toPath());
  }

  private static Pipeline open(String signature, PipelineOptions options) {
    try (Model model = Model.fromFile(Fixtures.file("bundle"))) {
      return new Pipeline(model, options.setSignature(signature));
    }
  }

  private static Answer run(String signature, PipelineInput input) {
    try (Pipeline pipeline = open(signature, new PipelineOptions())) {
      return pipeline.run(input);
    }
  }

  /** Every API holds the bundle to these figures. */
  private static void assertIsTheSeven(Answer answer) {
    List<Finding> findings = answer.getFindings();
    assertEquals(List.of("seven", "three", "one"), findings.stream().map(Finding::getLabel).toList());
    assertEquals(7, findings.get(0).getIndex());
    assertEquals(0.993989f, findings.get(0).getScore(), 1e-5f);
    assertNull(findings.get(0).getBounds());
  }

  @Test
  public void aBundleReadsAPhoto() throws IOException {
    byte[] photo = photo();
    Pipeline pipeline = open("default", new PipelineOptions());
    assertFails(SerinException.InvalidValue.class, "input 'image'", () -> pipeline.run("no picture"));
    assertIsTheSeven(pipeline.run(photo));
    assertIsTheSeven(pipeline.run(PipelineInput.of(Fixtures.direct(photo.length).put(photo).flip()).named("image")));
    assertTrue(pipeline.getSignatures().contains("pixels") && pipeline.getDescription().contains("letterbox"));
    pipeline.close();
    assertFails(IllegalStateException.class, "closed", () -> pipeline.run(photo));
  }

  private static List<Finding> runChain(String signature) throws IOException {
    try (Model model = Model.fromFile(Fixtures.file("chain"));
        Pipeline pipeline = new Pipeline(model, new PipelineOptions().setSignature(signature))) {
      return pipeline.run(photo()).getFindings();
    }
  }

  @Test
  public void aChainGivesPointsTurnedBoxesAndMasks() throws IOException {
    List<Finding> findings = runChain("default");
    Finding stick = findings.get(0);
    assertArrayEquals(new float[] {8, -8}, stick.getKeypointDepths(), 0);
    assertArrayEquals(new float[] {0.75f, 0.5f}, stick.getKeypointScores(), 0);
    assertArrayEquals(new int[] {0, 1}, stick.getSkeleton());
    assertEquals(List.of("tail", "head"), stick.getKeypointNames());
    assertEquals(3, stick.getWorldKeypoints()[5], 0);
    assertEquals(List.of(-1, 0), findings.stream().map(Finding::getParent).toList());
    assertNull(stick.getMask());
    assertNull(stick.getTurnedBox());

    Finding box = runChain("boxes").get(0);
    assertArrayEquals(new float[] {32, 32, 32, 16, 0.5f}, box.getTurnedBox(), 0);
    assertEquals(List.of(4, 2), List.of(box.getMask().getWidth(), box.getMask().getHeight()));
    assertArrayEquals(new byte[] {1, 1, 1, 1, 1, 1, 1, 1}, box.getMask().getValues());
    assertArrayEquals(new float[] {16, 24, 48, 40}, box.getMask().getRegion(), 0);
  }

  @Test
  public void aTransparentBitmapLiesOnTheBackground() throws Exception {
    float[] ink = Fixtures.seven();
    byte[] pixels = new byte[64 * 4];
    for (int i = 0; i < 64; i++) {
      pixels[i * 4 + 3] = (byte) (ink[i] > 0 ? 255 : 0);
    }
    assertEquals(Frame.Format.RGBA, Frame.formatOfBitmap(false, true));
    for (boolean isPremultiplied : new boolean[] {true, false}) {
      Frame frame = new Frame(Frame.formatOfBitmap(true, isPremultiplied), 8, 8, pixels);
      Finding onWhite = run("default", frame).getFindings().get(0);
      assertEquals("seven", onWhite.getLabel());
      String black = "{\"state\": \"reset\", \"inputs\": {\"background\": 0}}";
      try (Pipeline onBlack = open("default", new PipelineOptions().addJson(black))) {
        assertTrue(onBlack.run(frame).getFindings().get(0).getScore() != onWhite.getScore());
      }
    }
  }

  @Test
  public void aCamerasPlanesAreReadWithTheirStridesAndRotation() throws Exception {
    float[] ink = Fixtures.seven();
    byte[] paper = new byte[64];
    ByteBuffer luma = Fixtures.direct(7 * 10 + 8);
    for (int i = 0; i < 64; i++) {
      paper[i] = (byte) (ink[i] > 0 ? 0 : 255);
      luma.put((7 - i % 8) * 10 + i / 8, paper[i]);
    }
    ByteBuffer chroma = Fixtures.direct(31);
    while (chroma.hasRemaining()) {
      chroma.put((byte) 128);
    }
    Image.Plane grey = FakeImage.plane(chroma, 8, 2);
    Image image = FakeImage.of(ImageFormat.YUV_420_888, 8, FakeImage.plane(luma, 10, 1), grey, grey);
    Finding upright = run("pixels", new Frame(Frame.Format.GRAY, 8, 8, paper)).getFindings().get(0);
    assertEquals("seven", upright.getLabel());
    assertEquals(upright.getScore(), run("pixels", Frame.fromImage(image, 90)).getFindings().get(0).getScore(), 1e-5f);
    Frame cropped = Frame.fromImage(image, 90).setCrop(1, 2, 5, 6).setMirrored(true);
    assertArrayEquals(new float[] {1, 2, 5, 6}, run("others", cropped).getFindings().get(0).getBounds(), 0);
    Frame cut = new Frame(Frame.Format.NV21, 8, 8, paper);
    assertFails(SerinException.SizeMismatch.class, "plane 1", () -> run("pixels", cut));
    Frame negative = new Frame(Frame.Format.GRAY, -8, 8, paper);
    assertFails(SerinException.InvalidArgument.class, "-8", () -> run("pixels", negative));
  }

  @Test
  public void soundIsPushedInChunks() {
    try (Pipeline pipeline = open("sound", new PipelineOptions())) {
      float[] seven = Fixtures.seven();
      assertEquals(0, pipeline.pushSound(seven, 50, 8000, 1).getFindings().size());
      float[] rest = Arrays.copyOfRange(seven, 50, 64);
      assertEquals("seven", pipeline.pushSound(rest, 14, 8000, 1).getFindings().get(0).getLabel());
      assertThrows(IndexOutOfBoundsException.class, () -> pipeline.pushSound(rest, 15, 8000, 1));
      assertEquals(0, pipeline.pushSound(new short[99], 0, 8000, 2).getFindings().size());
      assertEquals(0, pipeline.pushSound(new short[99], 32, 8000, 2).getFindings().size());
      assertArrayEquals(new float[] {0.002f, 0.01f}, pipeline.finishSound().getFindings().get(0).getSeconds(), 0);
    }
  }

  @Test
  public void soundTextAndTensorsAreInputs() {
    Finding heard = run("sound", PipelineInput.ofAudio(Fixtures.seven(), 8000, 1)).getFindings().get(0);
    assertEquals("seven", heard.getLabel());
    assertArrayEquals(new float[] {0, 0.008f}, heard.getSeconds(), 0);
    assertEquals(6, run("sound", PipelineInput.ofAudio(new short[2 * 96], 8000, 2)).getFindings().size());
    assertEquals(7, run("sound", PipelineInput.of(Tensor.of(Fixtures.seven(), 64))).getFindings().get(0).getIndex());
    Tensor ids = run("words", PipelineInput.of("two seven")).getTensors().get("text");
    assertArrayEquals(new int[] {2, 7, 0}, ids.toIntArray());
  }

  @Test
  public void aBatchRunsTheAppsStagesAndNamesABadItem() throws IOException {
    AtomicReference<StageCall> leaked = new AtomicReference<>();
    Stage own = call -> {
      leaked.set(call);
      assertEquals("{\"note\":\"kept\"}", call.getParameters());
      if (call.getFeature() != null) {
        assertEquals("{\"step\":1}", call.getArguments());
        Tensor file = call.getTensors().get("image");
        if (file.toByteArrays()[0].length == 0) {
          throw new IOException("refused");
        }
        call.clear();
        call.setTensor("image", file);
      }
      call.runDefault();
    };
    assertFails(SerinException.NotFound.class, "'own' is not registered", () -> open("own", new PipelineOptions()));
    PipelineOptions options = new PipelineOptions().setInterpreter(new InterpreterOptions().setThreads(3));
    try (Pipeline pipeline = open("own", options.addStage("own", own))) {
      List<PipelineInput> item = List.of(PipelineInput.of(photo()));
      List<Answer> answers = pipeline.runBatch(Collections.nCopies(40, item));
      assertEquals(40, answers.size());
      answers.forEach(PipelineTest::assertIsTheSeven);
      List<List<PipelineInput>> bad = List.of(item, List.of(PipelineInput.of("")));
      assertFails(SerinException.Callback.class, "item 1: input 'image': stage 'own'", () -> pipeline.runBatch(bad));
    }
    assertFails(IllegalStateException.class, "until the stage returns", () -> leaked.get().runDefault());
  }

  @Test
  public void aRunIsCancelledAndRefusesASecondCaller() throws IOException {
    AtomicReference<Pipeline> self = new AtomicReference<>();
    Stage own = call -> {
      assertFails(SerinException.Busy.class, "pipeline", () -> self.get().resetState());
      self.get().cancel();
      call.runDefault();
    };
    byte[] photo = photo();
    try (Pipeline pipeline = open("own", new PipelineOptions().addStage("own", own))) {
      self.set(pipeline);
      assertFails(SerinException.Cancelled.class, "cancelled", () -> pipeline.run(photo));
    }
  }

  @Test
  public void exportWritesABundle() throws IOException {
    File file = File.createTempFile("serin", ".tflite");
    try (Model model = Model.fromFile(Fixtures.file("bundle"))) {
      String json = "{\"signatures\": {\"default\": {\"outputs\": {\"top_k\": 1}}}}";
      Pipeline.export(model, new PipelineOptions().addJson(json), file);
    }
    try (Model model = Model.fromFile(file); Pipeline pipeline = new Pipeline(model)) {
      assertEquals(1, pipeline.run(photo()).getFindings().size());
    }
    assertTrue(file.delete());
  }
}
