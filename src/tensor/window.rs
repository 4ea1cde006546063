//! Reads parts of a mapped file by copying them, for bytes that are needed once.
//!
//! The copy takes no longer than it takes to map the pages and give them back, and none of them becomes resident.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::{Bytes, Mapping};

/// A longer copy would not stay in a core's own caches.
const LONGEST_COPY: usize = 256 << 10;

/// The latest copy of a part of some bytes.
#[derive(Default)]
pub(crate) struct Window<'a> {
    /// `None` unless the bytes are in a file that is open.
    origin: Option<Origin<'a>>,
    /// Short parts are copied along with those that follow, up to this length.
    batch_len: usize,
    /// Of a type that any element's alignment divides.
    copy: Vec<u64>,
    /// The positions that were copied.
    copied: Range<usize>,
}

struct Origin<'a> {
    bytes: &'a [u8],
    file: Arc<File>,
    /// Where the bytes start in the file.
    offset: u64,
}

impl<'a> Window<'a> {
    /// For parts that lie here and there.
    pub fn on(bytes: &'a Bytes) -> Self {
        let place = bytes.source_as::<Mapping>().and_then(|mapping| mapping.place_in_file(bytes));
        Self { origin: place.map(|(file, offset)| Origin { bytes, file, offset }), ..Self::default() }
    }

    /// For parts of one length that follow each other.
    pub fn moving_along(bytes: &'a Bytes) -> Self {
        Self { batch_len: 48 << 10, ..Self::on(bytes) }
    }

    /// The same bytes as `part`: a copy if it is within the window's bytes and short enough, or else `part` itself.
    pub fn read<'s>(&'s mut self, part: &'s [u8]) -> &'s [u8] {
        self.copy_of(part).unwrap_or(part)
    }

    /// Whether the last part that was asked for is a copy.
    pub fn has_copy(&self) -> bool {
        !self.copied.is_empty()
    }

    fn copy_of(&mut self, part: &[u8]) -> Option<&[u8]> {
        let origin = self.origin.as_ref()?;
        let copied = std::mem::take(&mut self.copied);
        let start = part.as_ptr().addr().checked_sub(origin.bytes.as_ptr().addr())?;
        let end = start + part.len();
        (end <= origin.bytes.len() && (1..=LONGEST_COPY).contains(&part.len())).then_some(())?;
        self.copied = if copied.start <= start && end <= copied.end {
            copied
        } else {
            let len = ((self.batch_len / part.len()).max(1) * part.len()).min(origin.bytes.len() - start);
            read_at(&origin.file, origin.offset + start as u64, len, &mut self.copy)?;
            start..start + len
        };
        Some(&bytemuck::cast_slice(&self.copy)[start - self.copied.start..][..part.len()])
    }
}

/// Makes `words` start with `len` bytes of the file. `std` would need them to be zeroed first.
#[cfg(unix)]
#[allow(unsafe_code)]
fn read_at(file: &File, offset: u64, len: usize, words: &mut Vec<u64>) -> Option<()> {
    use std::os::fd::AsRawFd;
    let count = len.div_ceil(size_of::<u64>());
    words.clear();
    words.try_reserve_exact(count).ok()?;
    // The read may end within the last word.
    words.spare_capacity_mut()[count - 1].write(0);
    // SAFETY: there is room for `len` bytes.
    let read = unsafe { libc::pread(file.as_raw_fd(), words.as_mut_ptr().cast(), len, offset.try_into().ok()?) };
    // SAFETY: the read and the line before it have then written all of these words.
    (read == len as isize).then(|| unsafe { words.set_len(count) })
}

#[cfg(not(unix))]
fn read_at(_: &File, _offset: u64, _len: usize, _: &mut Vec<u64>) -> Option<()> {
    None
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_window_shows_what_the_mapping_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut contents = vec![0; 3 * LONGEST_COPY];
        random.fill(&mut contents);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&contents).unwrap();
        let mapped = Mapping::bytes_of(file, 1234, None).unwrap();
        let bytes = mapped.slice(5000, 2 * LONGEST_COPY).unwrap();
        for mut window in [Window::on(&bytes), Window::moving_along(&bytes)] {
            let mut start = 0;
            for _ in 0..500 {
                let len = (random.usize(..bytes.len()) >> random.u32(..16)).min(bytes.len() - start);
                assert!(*window.read(&bytes[start..][..len]) == contents[6234 + start..][..len]);
                assert_eq!(window.has_copy(), (1..=LONGEST_COPY).contains(&len));
                start = if random.bool() { start + len } else { random.usize(..bytes.len()) };
            }
            for outside in [&mapped[4990..5010], &mapped[bytes.len() + 4990..][..20], &contents[..20]] {
                assert!(std::ptr::eq(window.read(outside), outside));
            }
        }
    }
}
