// A camera frame for the code of the guides: NV21 that shows a seven in its lower half once it is turned clockwise.

#include <stdint.h>
#include <string.h>

enum { FRAME_WIDTH = 16, FRAME_HEIGHT = 8, FRAME_STRIDE = 20, FRAME_SIZE = FRAME_STRIDE * FRAME_HEIGHT * 3 / 2 };

static const char SEVEN[] = "..#####." "..#####." ".....##." "....##.." "....##.." "...##..." "...##..." "...#....";

static void draw_sideways_seven(uint8_t *nv21) {
  enum { SIDE = 8, BLACK = 16, WHITE = 235, NO_COLOUR = 128 };
  memset(nv21, NO_COLOUR, FRAME_SIZE);
  memset(nv21, WHITE, FRAME_STRIDE * FRAME_HEIGHT);
  for (int y = 0; y < SIDE; y++) {
    for (int x = 0; x < SIDE; x++) {
      nv21[(SIDE - 1 - x) * FRAME_STRIDE + SIDE + y] = SEVEN[y * SIDE + x] == '#' ? WHITE : BLACK;
    }
  }
}
