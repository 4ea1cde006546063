//! How a photo's EXIF or XMP says to turn it upright.

/// What starts an EXIF block in a JPEG file, and in some PNG files.
pub(super) const EXIF_PREFIX: &[u8] = b"Exif\0\0";

/// A clockwise turn, and then a mirroring.
#[derive(Clone, Copy, Default)]
pub(crate) struct Orientation {
    pub rotation: i32,
    pub mirrored: bool,
}

impl Orientation {
    fn from_code(code: usize) -> Option<Self> {
        let (rotation, mirrored) = match code {
            1 => (0, false),
            2 => (0, true),
            3 => (180, false),
            4 => (180, true),
            5 => (90, true),
            6 => (90, false),
            7 => (270, true),
            8 => (270, false),
            _ => return None,
        };
        Some(Self { rotation, mirrored })
    }

    /// Looks in the first directory of an EXIF block.
    pub fn from_exif(block: &[u8]) -> Option<Self> {
        const DIRECTORY_OFFSET: usize = 4;
        const ENTRY_SIZE: usize = 12;
        const ENTRY_TYPE: usize = 2;
        const ENTRY_VALUE: usize = 8;
        const TAG_ORIENTATION: usize = 0x112;
        const TYPE_SHORT: usize = 3;

        let tiff = block.strip_prefix(EXIF_PREFIX).unwrap_or(block);
        let is_little_endian = tiff.starts_with(b"II");
        let number = |at: usize, size: usize| {
            let bytes = tiff.get(at..at.checked_add(size)?)?.iter();
            let append = |number: usize, &byte: &u8| number << u8::BITS | usize::from(byte);
            Some(if is_little_endian { bytes.rfold(0, append) } else { bytes.fold(0, append) })
        };
        let short = |at| number(at, size_of::<u16>());
        let long = |at| number(at, size_of::<u32>());

        let directory = long(DIRECTORY_OFFSET)?;
        let mut entries = (0..short(directory)?).map(|index| directory + size_of::<u16>() + index * ENTRY_SIZE);
        let entry = entries.find(|&entry| short(entry) == Some(TAG_ORIENTATION))?;
        // Some cameras write a long.
        let is_short = short(entry + ENTRY_TYPE)? == TYPE_SHORT;
        Self::from_code(if is_short { short(entry + ENTRY_VALUE)? } else { long(entry + ENTRY_VALUE)? })
    }

    /// Finds `tiff:Orientation="6"` or `<tiff:Orientation>6<`.
    pub fn from_xmp(packet: &[u8]) -> Option<Self> {
        String::from_utf8_lossy(packet).split("tiff:Orientation").skip(1).find_map(|rest| {
            let value = rest.trim_start_matches(|c: char| c.is_whitespace() || "=\"'>".contains(c));
            Self::from_code(value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?)
        })
    }
}
