//! The addresses of an image's pixels, in order.

/// A cursor over pixels that are evenly spaced within lines that are evenly spaced.
#[derive(Clone, Copy, Debug)]
pub(super) struct Walk {
    pub at: *mut u8,
    pub step: usize,
    /// The pixels left in this line.
    pub left: usize,
    pub width: usize,
    /// What to add after the step past a line's last pixel.
    pub skip: usize,
}

impl Walk {
    /// Pixels `step` bytes apart.
    #[inline]
    pub fn flat(start: *const u8, step: usize) -> Self {
        Self { at: start.cast_mut(), step, left: usize::MAX, width: usize::MAX, skip: 0 }
    }

    /// Lines of `width` pixels, `line_step` bytes apart.
    #[inline]
    pub fn lines(start: *const u8, step: usize, width: usize, line_step: usize) -> Self {
        match line_step.wrapping_sub(width.wrapping_mul(step)) {
            0 => Self::flat(start, step),
            _ if width == 1 => Self::flat(start, line_step),
            skip => Self { at: start.cast_mut(), step, left: width, width, skip },
        }
    }

    /// The same walk, `bytes` further into each pixel.
    #[inline]
    pub fn offset(self, bytes: usize) -> Self {
        Self { at: self.at.wrapping_add(bytes), ..self }
    }

    /// The same walk, after its next `pixels`.
    pub fn skip(self, pixels: usize) -> Self {
        let at = self.at.wrapping_add(pixels.wrapping_mul(self.step));
        match pixels.checked_sub(self.left) {
            None => Self { at, left: self.left - pixels, ..self },
            Some(beyond) => {
                let at = at.wrapping_add((1 + beyond / self.width).wrapping_mul(self.skip));
                Self { at, left: self.width - beyond % self.width, ..self }
            }
        }
    }

    /// Whether pixels of this many bytes leave no gap between them.
    #[inline]
    pub fn is_dense(self, bytes: usize) -> bool {
        self.step == bytes && self.skip == 0
    }

    /// The next `count` pixels, at least one; the last is repeated to fill the array.
    #[inline(always)]
    pub fn take<const N: usize>(&mut self, count: usize) -> [*mut u8; N] {
        let mut pixels = [self.at; N];
        if count == N && self.left > N {
            for (index, pixel) in pixels.iter_mut().enumerate() {
                *pixel = self.at.wrapping_add(index * self.step);
            }
            self.at = self.at.wrapping_add(N * self.step);
            self.left -= N;
        } else {
            let mut last = self.at;
            for (index, pixel) in pixels.iter_mut().enumerate() {
                if index < count {
                    last = self.advance();
                }
                *pixel = last;
            }
        }
        pixels
    }

    /// The first of the next pixels that share a line, and how many they are: at least one, and at most `most`.
    #[inline(always)]
    pub fn take_line(&mut self, most: usize) -> (*mut u8, usize) {
        let first = self.at;
        let count = most.min(self.left);
        self.at = self.at.wrapping_add((count - 1) * self.step);
        self.left -= count - 1;
        self.advance();
        (first, count)
    }

    #[inline(always)]
    pub fn advance(&mut self) -> *mut u8 {
        let pixel = self.at;
        self.at = self.at.wrapping_add(self.step);
        self.left -= 1;
        if self.left == 0 {
            self.at = self.at.wrapping_add(self.skip);
            self.left = self.width;
        }
        pixel
    }
}
