//! Tells sound files other than WAV by their first bytes, so that none is taken for raw samples.

pub(super) const FLAC: &str = "FLAC";
pub(super) const MP3: &str = "MP3";
pub(super) const OGG: &str = "Ogg";

/// Where a format's mark is, the mark, and the format.
const MARKS: &[(usize, &[u8], &str)] = &[
    (4, b"ftyp", "M4A (MP4)"),
    (0, b"fLaC", FLAC),
    (0, b"OggS", OGG),
    (0, b"\x1a\x45\xdf\xa3", "WebM (Matroska)"),
    (8, b"AIFF", "AIFF"),
    (8, b"AIFC", "AIFF"),
    (0, b"caff", "CAF"),
    (0, b"#!AMR", "AMR"),
    (0, b".snd", "AU"),
    (0, b"RIFX", "big-endian WAV"),
    (0, b"riff", "Wave64"),
    (0, b"wvpk", "WavPack"),
    (0, b"MAC ", "Monkey's Audio"),
    (0, b"NIST_1A", "NIST SPHERE"),
    (0, b"\x30\x26\xb2\x75", "WMA"),
    (0, b"\x89PNG", "PNG"),
    (0, b"\x93NUMPY", "NumPy"),
    (6, b"JFIF\0", "JPEG"),
    (6, b"Exif\0", "JPEG"),
];

/// Raw samples often start with something like a frame's header, but do not go on from header to header.
const FRAMES_FOR_PROOF: usize = 4;

/// The name of the file's format, if it is neither WAV nor raw samples.
pub(super) fn name(file: &[u8]) -> Option<&'static str> {
    let is_tagged = first_tag_len(file).is_some();
    let file = without_tags(file);
    let marked = MARKS.iter().find(|(at, mark, _)| file.get(*at..).is_some_and(|rest| rest.starts_with(mark)));
    if let Some(&(.., name)) = marked {
        Some(name)
    } else if is_run_of_frames(file, mp3_frame_len) {
        Some(MP3)
    } else if is_run_of_frames(file, adts_frame_len) {
        Some("AAC")
    } else {
        is_tagged.then_some(MP3)
    }
}

/// A file without the ID3 and APE tags at its ends. Their pictures can look like frames of sound.
pub(super) fn without_tags(mut file: &[u8]) -> &[u8] {
    while let Some(len) = first_tag_len(file) {
        file = file.get(len..).unwrap_or_default();
    }
    while let Some(len) = last_tag_len(file).filter(|&len| len <= file.len()) {
        file = &file[..file.len() - len];
    }
    file
}

fn last_tag_len(file: &[u8]) -> Option<usize> {
    const ID3V1_SIZE: usize = 128;
    /// That of the footer, and of the header if there is one.
    const APE_FOOTER_SIZE: usize = 32;
    const APE_HAS_HEADER: u32 = 1 << 31;

    let Some(footer) = file.last_chunk::<APE_FOOTER_SIZE>()?.strip_prefix(b"APETAGEX") else {
        return file.last_chunk::<ID3V1_SIZE>()?.starts_with(b"TAG").then_some(ID3V1_SIZE);
    };
    let [_version, size, _items, flags] = footer.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
    let header = if flags & APE_HAS_HEADER == 0 { 0 } else { APE_FOOTER_SIZE };
    (size as usize).max(APE_FOOTER_SIZE).checked_add(header)
}

fn first_tag_len(file: &[u8]) -> Option<usize> {
    /// That of the header, and of the footer if there is one.
    const HEADER_SIZE: usize = 10;
    const HAS_FOOTER: u8 = 0x10;
    /// A byte of the size leaves its highest bit clear.
    const BITS: u32 = 7;

    let &[b'I', b'D', b'3', 2..=4, _revision, flags, ref size @ ..] = file.first_chunk::<HEADER_SIZE>()? else {
        return None;
    };
    let size = size.iter().fold(0, |size, &byte| size << BITS | usize::from(byte));
    Some(HEADER_SIZE + size + if flags & HAS_FOOTER == 0 { 0 } else { HEADER_SIZE })
}

/// A recording of a stream, or a padded file, starts somewhere other than at a header.
fn is_run_of_frames(file: &[u8], frame_len: fn(&[u8]) -> Option<usize>) -> bool {
    const LONGEST_LEAD: usize = 4096;
    let runs_from = |start: usize| {
        let mut rest = &file[start..];
        for frames in 1..=FRAMES_FOR_PROOF {
            // The stream's version and layer, which follow the sync, never change.
            let len = frame_len(rest).filter(|_| rest[..2] == file[start..][..2])?;
            rest = rest.get(len..)?;
            let fills_short_file = start == 0 && frames > 1 && rest.is_empty();
            if fills_short_file {
                break;
            }
        }
        Some(())
    };
    (0..file.len().min(LONGEST_LEAD)).any(|start| runs_from(start).is_some())
}

/// Takes the fields of a header in order, from its highest bit down.
struct Bits(u64);

impl Bits {
    fn of(bytes: &[u8]) -> Option<Self> {
        Some(Self(u64::from_be_bytes(*bytes.first_chunk()?)))
    }

    fn take(&mut self, count: u32) -> usize {
        let field = self.0 >> (u64::BITS - count);
        self.0 <<= count;
        field as usize
    }
}

fn mp3_frame_len(bytes: &[u8]) -> Option<usize> {
    const SYNC: usize = 0x7ff;
    const LAYER_3: usize = 1;
    const MPEG_1_KILOBITS: [usize; 14] = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
    const MPEG_2_KILOBITS: [usize; 14] = [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
    const MPEG_1_RATES: [usize; 3] = [44_100, 48_000, 32_000];
    const MPEG_1_SAMPLES: usize = 1152;

    let mut header = Bits::of(bytes)?;
    let sync = header.take(11);
    // MPEG 2 has half the rates of MPEG 1, and MPEG 2.5 a quarter.
    let rate_divisor = [Some(4), None, Some(2), Some(1)][header.take(2)]?;
    let layer = header.take(2);
    let _unprotected = header.take(1);
    let is_mpeg_1 = rate_divisor == 1;
    let bit_rates = if is_mpeg_1 { MPEG_1_KILOBITS } else { MPEG_2_KILOBITS };
    let bytes_a_second = bit_rates.get(header.take(4).checked_sub(1)?)? * 1000 / 8;
    let rate = MPEG_1_RATES.get(header.take(2))? / rate_divisor;
    let padding = header.take(1);
    let samples = if is_mpeg_1 { MPEG_1_SAMPLES } else { MPEG_1_SAMPLES / 2 };
    (sync == SYNC && layer == LAYER_3).then_some(samples * bytes_a_second / rate + padding)
}

fn adts_frame_len(bytes: &[u8]) -> Option<usize> {
    const SYNC: usize = 0xfff;
    const RATE_CODES: usize = 13;
    const HEADER_SIZE: usize = 7;

    let mut header = Bits::of(bytes)?;
    let sync = header.take(12);
    let _version = header.take(1);
    let layer = header.take(2);
    let _protection_and_profile = header.take(3);
    let rate_code = header.take(4);
    let _channels_and_flags = header.take(8);
    let len = header.take(13);
    (sync == SYNC && layer == 0 && rate_code < RATE_CODES && len >= HEADER_SIZE).then_some(len)
}
