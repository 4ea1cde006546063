//! Tells whether a mapped file has been written to, for the price of one system call.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

/// The longest that a kernel's clock for files stands still. Two writes within one tick leave the same time.
const CLOCK_TICK: Duration = Duration::from_millis(10);

const SAMPLE_COUNT: usize = 8;
const SAMPLE_BYTES: usize = 64;

/// Runs of bytes from all over a file.
type Samples = [[u8; SAMPLE_BYTES]; SAMPLE_COUNT];

pub(crate) struct Watch {
    /// The part of the file that is mapped, which is longer than the samples.
    range: Range<u64>,
    size: u64,
    modified: Option<SystemTime>,
    samples: Samples,
    seen: Mutex<Seen>,
}

/// What may change while the contents stay the same.
struct Seen {
    access: Access,
    inode: Inode,
}

enum Access {
    Open(Arc<File>),
    Closed(PathBuf),
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Inode {
    /// The device, and the number on it.
    identity: (u64, u64),
    /// Moves with every write, even one that puts the time of modification back. So it does with a new name or mode.
    status_changed: (i64, i64),
}

impl Watch {
    pub fn new(file: File, range: Range<u64>) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let modified = metadata.modified().ok();
        if let Some(age) = modified.and_then(|time| time.elapsed().ok()) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(age));
        }
        let samples = sample(&file, &range)?;
        let seen = Seen { access: Access::Open(file.into()), inode: Inode::of(&metadata) };
        Ok(Self { range, size: metadata.len(), modified, samples, seen: seen.into() })
    }

    /// Gives up the descriptor, of which a process has few, and looks the file up by `path` from now on.
    pub fn close(&self, path: PathBuf) {
        self.seen().access = Access::Closed(path);
    }

    /// The file, unless it is closed, and where its mapped part starts.
    pub fn file(&self) -> Option<(Arc<File>, u64)> {
        let Access::Open(file) = &self.seen().access else { return None };
        Some((file.clone(), self.range.start))
    }

    pub fn has_changed(&self) -> io::Result<bool> {
        let mut seen = self.seen();
        let metadata = match &seen.access {
            Access::Open(file) => file.metadata()?,
            Access::Closed(path) => match fs::metadata(path) {
                Ok(metadata) if Inode::of(&metadata).identity == seen.inode.identity => metadata,
                // Deleted or replaced, which leaves the mapped pages as they were.
                _ => return Ok(false),
            },
        };
        if metadata.len() != self.size || metadata.modified().ok() != self.modified {
            return Ok(true);
        }
        let inode = Inode::of(&metadata);
        if inode != seen.inode {
            // Either a harmless rename, or a copy of another model that has the same size and time.
            let samples = match &seen.access {
                Access::Open(file) => sample(file, &self.range)?,
                Access::Closed(path) => sample(&File::open(path)?, &self.range)?,
            };
            if samples != self.samples {
                return Ok(true);
            }
            seen.inode = inode;
        }
        Ok(false)
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inode {
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { identity: (metadata.dev(), metadata.ino()), status_changed: (metadata.ctime(), metadata.ctime_nsec()) }
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Self {
        Self::default()
    }
}

/// Reads past the mapping, since a page that is touched there stays resident with its neighbours.
fn sample(file: &File, range: &Range<u64>) -> io::Result<Samples> {
    let step = (range.end - range.start) / SAMPLE_COUNT as u64;
    let mut samples = [[0; SAMPLE_BYTES]; SAMPLE_COUNT];
    for (index, sample) in (0..).zip(&mut samples) {
        read_exact_at(file, sample, range.start + index * step + step / 2)?;
    }
    Ok(samples)
}

pub(super) fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset);
    #[cfg(windows)]
    match std::os::windows::fs::FileExt::seek_read(file, bytes, offset)? == bytes.len() {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
