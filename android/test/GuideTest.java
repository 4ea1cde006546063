import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import dev.serin.Finding;
import dev.serin.Fixtures;
import dev.serin.Model;
import java.util.Arrays;
import org.junit.Test;

/** Runs the Java of docs/android.md. */
@SuppressWarnings("auxiliaryclass")
public class GuideTest {
  private static final int SIDE = 8;
  private static final int WIDTH = 2 * SIDE;
  private static final byte BLACK = 16;
  private static final byte WHITE = (byte) 235;
  private static final byte NO_COLOUR = (byte) 128;

  @Test
  public void findsASevenInTheLowerHalfOfASidewaysFrame() {
    byte[] nv21 = new byte[WIDTH * SIDE * 3 / 2];
    Arrays.fill(nv21, NO_COLOUR);
    Arrays.fill(nv21, 0, WIDTH * SIDE, WHITE);
    float[] seven = Fixtures.seven();
    for (int y = 0; y < SIDE; y++) {
      for (int x = 0; x < SIDE; x++) {
        nv21[(SIDE - 1 - x) * WIDTH + SIDE + y] = seven[y * SIDE + x] > 0 ? WHITE : BLACK;
      }
    }
    try (Model model = Model.fromFile(Fixtures.file("digits"));
        Classifier classifier = new Classifier(model)) {
      Finding best = classifier.classifyLowerHalf(nv21, WIDTH, SIDE);
      assertEquals(7, best.getIndex());
      assertTrue(best.getScore() > 0.9);
    }
  }
}
