//! Zip archives, alone or at the end of another file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;

use flate2::Crc;
use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder, ZipSliceArchive, ZipSliceEntry};

use crate::error::{Error, Result, bail, ensure, err};
use crate::limits::Limit;
use crate::tensor::{Block, Bytes};

/// The most that DEFLATE can expand its input.
const MAX_EXPANSION: u64 = 1032;

/// How much of a stored file is checked before its pages are given back, so that checking adds little to peak memory.
const CHECKED_AT_ONCE: usize = 1 << 20;

pub(crate) struct Archive {
    bytes: Bytes,
    zip: ZipSliceArchive<Shared>,
    entries: BTreeMap<String, (ZipArchiveEntryWayfinder, CompressionMethod)>,
    start: u64,
}

struct Shared(Bytes);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn corrupt(error: impl Display) -> Error {
    err!(InvalidModel, "the zip archive is truncated or corrupt: {error}")
}

impl Archive {
    pub fn open(bytes: &Bytes) -> Result<Self> {
        let zip = ZipArchive::from_slice(Shared(bytes.clone())).map_err(corrupt)?;
        let mut entries = BTreeMap::new();
        let mut start = zip.directory_offset();
        let mut directory = zip.entries();
        while let Some(entry) = directory.next_entry().map_err(corrupt)? {
            start = start.min(entry.local_header_offset());
            if !entry.is_dir() {
                let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
                entries.insert(name, (entry.wayfinder(), entry.compression_method()));
            }
        }
        Ok(Self { bytes: bytes.clone(), zip, entries, start })
    }

    /// The offsets of the archive's first byte and of the one past its last.
    pub fn extent(&self) -> std::ops::Range<u64> {
        self.start..self.zip.end_offset()
    }

    /// The files' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// A file's contents, which match their checksum. A stored file is not copied.
    pub fn read(&self, name: &str) -> Result<Bytes> {
        self.contents(name).map_err(|error| error.within(&format_args!("'{}'", name.escape_debug())))
    }

    fn contents(&self, name: &str) -> Result<Bytes> {
        let &(place, method) = self.entries.get(name).ok_or_else(|| err!(NotFound, "the archive has no such file"))?;
        let entry = self.zip.get_entry(place).map_err(corrupt)?;
        match method {
            CompressionMethod::STORE => self.stored(&entry),
            CompressionMethod::DEFLATE => inflated(&entry),
            _ => bail!(Unsupported, "Serin reads stored and deflated files only"),
        }
    }

    fn stored(&self, entry: &ZipSliceEntry<'_>) -> Result<Bytes> {
        let contents = self.bytes.share(entry.data()).ok_or_else(|| corrupt("a file lies outside it"))?;
        let mut checksum = Crc::new();
        for piece in contents.chunks(CHECKED_AT_ONCE) {
            checksum.update(piece);
            if let Some(piece) = contents.share(piece) {
                piece.release();
            }
        }
        let found = rawzip::ZipVerification { crc: checksum.sum(), uncompressed_size: contents.len() as u64 };
        entry.claim_verifier().valid(found).map_err(corrupt)?;
        Ok(contents)
    }
}

fn inflated(entry: &ZipSliceEntry<'_>) -> Result<Bytes> {
    let size = entry.claim_verifier().uncompressed_size;
    Limit::ArchiveBytes.check(size)?;
    let is_plausible = size / MAX_EXPANSION <= entry.data().len() as u64;
    let Some(size) = usize::try_from(size).ok().filter(|_| is_plausible) else {
        bail!(InvalidModel, "{} deflated bytes claim to hold {size}", entry.data().len());
    };
    let mut block = Block::zeroed(size)?;
    let mut reader = entry.verifying_reader(DeflateDecoder::new(entry.data()));
    reader.read_exact(&mut block).map_err(corrupt)?;
    // The checksum is compared at the end of the stream.
    ensure!(reader.read(&mut [0]).map_err(corrupt)? == 0, InvalidModel, "it is longer than its {size} bytes");
    Ok(block.into())
}
