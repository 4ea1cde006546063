//! Changes one file of a zip archive, which may follow a `.tflite` model.

use std::io::Write;

use super::Mutator;
pub use super::protobuf::write as message;

/// The name of what comes before the archive.
pub const PREFIX: &str = "";

pub type Files = Vec<(String, Vec<u8>)>;

/// The stored bytes of each file, after the [`PREFIX`].
pub fn unpack(file: &[u8]) -> Option<Files> {
    let archive = rawzip::ZipArchive::from_slice(file).ok()?;
    let mut files = Files::new();
    let mut start = archive.directory_offset();
    let mut entries = archive.entries();
    while let Some(entry) = entries.next_entry().ok()? {
        start = start.min(entry.local_header_offset());
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        files.push((name, archive.get_entry(entry.wayfinder()).ok()?.data().to_vec()));
    }
    files.insert(0, (PREFIX.into(), file.get(..start as usize)?.to_vec()));
    Some(files)
}

pub fn pack<N: AsRef<str>, B: AsRef<[u8]>>(files: &[(N, B)]) -> Vec<u8> {
    let mut file = find(files, PREFIX).unwrap_or_default().to_vec();
    let mut archive = rawzip::ZipArchiveWriter::builder().with_offset(file.len() as u64).build(&mut file);
    for (name, bytes) in files.iter().filter(|file| file.0.as_ref() != PREFIX) {
        let Ok((mut entry, config)) = archive.new_file(name.as_ref()).start() else { continue };
        let mut writer = config.wrap(&mut entry);
        writer.write_all(bytes.as_ref()).unwrap();
        let descriptor = writer.finish().unwrap().1;
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    file
}

pub fn find<'a, N: AsRef<str>, B: AsRef<[u8]>>(files: &'a [(N, B)], name: &str) -> Option<&'a [u8]> {
    files.iter().find(|file| file.0.as_ref() == name).map(|file| file.1.as_ref())
}

impl Mutator<'_> {
    /// Changes a file as suits its format. `weight` says how often each name is chosen.
    pub fn archive(&mut self, file: &[u8], weight: fn(&str) -> usize) -> Option<Vec<u8>> {
        self.archive_with(file, weight, |mutator, _, file| Some(mutator.any(file)))
    }

    pub fn archive_with(
        &mut self,
        file: &[u8],
        weight: fn(&str) -> usize,
        change: fn(&mut Mutator<'_>, &str, &[u8]) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let mut files = unpack(file)?;
        let others = unpack(self.donor).unwrap_or_default();
        let chances = files.iter().enumerate().filter(|(_, file)| !file.1.is_empty());
        let chances: Vec<_> = chances.flat_map(|(at, file)| std::iter::repeat_n(at, weight(&file.0))).collect();
        let (name, bytes) = &mut files[self.random.choice(chances)?];
        let mut within = Mutator { random: self.random.fork(), donor: find(&others, name).unwrap_or_default() };
        *bytes = change(&mut within, name, bytes).unwrap_or_else(|| within.any(bytes));
        Some(pack(&files))
    }
}
