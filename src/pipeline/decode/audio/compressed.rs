//! FLAC, MP3 and Ogg files, a packet at a time.

use std::io::ErrorKind;

use symphonia::core::codecs::audio::well_known::{CODEC_ID_OPUS, CODEC_ID_VORBIS};
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as CodecError;
use symphonia::core::formats::{FormatOptions, FormatReader, Track, TrackType};
use symphonia::core::io::{MediaSourceStream, MediaSourceStreamOptions, ReadOnlySource};
use symphonia::core::packet::Packet;
use symphonia::core::units::Duration;
use symphonia::default::formats::{FlacReader, MpaReader, OggReader};

use super::formats::{self, FLAC, MP3, OGG};
use super::source::{Format, Sound, Source};
use crate::error::{Error, Result, bail, ensure, err};

/// Tags and damage can look like a frame of MP3. This many frames in a row that start alike, and that the decoder
/// refuses, are instead a second sound with another rate or other channels.
const FRAMES_FOR_NEW_SOUND: usize = 3;

/// With more, Symphonia 0.6.1 gives wrong samples and no error: it undoes the channels' couplings in the wrong order,
/// and lets the classes of one channel's residue run over into the next one's.
const MOST_VORBIS_CHANNELS: usize = 2;

struct Compressed<'a> {
    /// One of the names in [`formats`].
    name: &'static str,
    reader: Box<dyn FormatReader + 'a>,
    track: Track,
    decoder: Box<dyn AudioDecoder>,
    /// The samples of the latest packet.
    samples: Vec<f32>,
    frames_read: u64,
    /// The latest frames of MP3, if they start alike and the decoder refused them.
    refused: Vec<Packet>,
}

/// Gives nothing for a format that is none of the three.
pub(super) fn open<'a>(file: &'a [u8], name: &'static str) -> Result<Option<Sound<'a>>> {
    // Given a source that can seek, the reader of MP3 guesses a length from the first frames, and drops what is past it.
    let source = Box::new(ReadOnlySource::new(formats::without_tags(file)));
    let stream = MediaSourceStream::new(source, MediaSourceStreamOptions::default());
    let options = FormatOptions::default();
    let failed = |error| unreadable(name, &error);
    let reader: Box<dyn FormatReader + 'a> = match name {
        FLAC => Box::new(FlacReader::try_new(stream, options).map_err(failed)?),
        MP3 => Box::new(MpaReader::try_new(stream, options).map_err(failed)?),
        OGG => Box::new(OggReader::try_new(stream, options).map_err(failed)?),
        _ => return Ok(None),
    };
    let (track, decoder) = start_track(name, &*reader)?;
    let refused = Vec::new();
    Ok(Some(Box::new(Compressed { name, reader, track, decoder, samples: Vec::new(), frames_read: 0, refused })))
}

fn start_track(name: &str, reader: &dyn FormatReader) -> Result<(Track, Box<dyn AudioDecoder>)> {
    let track = reader.default_track(TrackType::Audio);
    let Some((track, parameters)) = track.and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?))) else {
        bail!(Unsupported, "the {name} file has no sound that Serin reads: convert it to WAV");
    };
    let is_opus = parameters.codec == CODEC_ID_OPUS;
    ensure!(!is_opus, Unsupported, "Serin does not read Opus: convert it to WAV, or pass its decoded samples");
    let channels = parameters.channels.as_ref().map_or(0, |channels| channels.count());
    ensure!(
        parameters.codec != CODEC_ID_VORBIS || channels <= MOST_VORBIS_CHANNELS,
        Unsupported,
        "Serin reads Vorbis in mono or stereo, and this has {channels} channels: convert it to WAV or FLAC"
    );
    let decoder = symphonia::default::get_codecs().make_audio_decoder(parameters, &AudioDecoderOptions::default());
    Ok((track.clone(), decoder.map_err(|error| unreadable(name, &error))?))
}

fn unreadable(name: &str, error: &CodecError) -> Error {
    match error {
        CodecError::Unsupported(what) => err!(Unsupported, "cannot read this {name} file ({what}): convert it to WAV"),
        _ => err!(InvalidValue, "the {name} file is truncated or corrupt: {error}"),
    }
}

impl Source for Compressed<'_> {
    fn read(&mut self, block: &mut Vec<f32>) -> Result<Option<Format>> {
        while let Some(mut packet) = self.next_packet()? {
            if self.name == MP3 && self.is_past_stated_end(&packet) {
                packet.trim_end = Duration::ZERO;
            }
            let format = match self.decode(&packet, block) {
                Ok(format) => {
                    self.refused.clear();
                    format
                }
                Err(_) if self.name == MP3 => self.set_aside(packet, block)?,
                Err(error) => return Err(unreadable(self.name, &error)),
            };
            if format.is_some() {
                return Ok(format);
            }
        }
        ensure!(self.frames_read > 0, InvalidValue, "the {} file has no sound: it may be truncated", self.name);
        Ok(None)
    }
}

impl Compressed<'_> {
    fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track.id => return Ok(Some(packet)),
                Ok(Some(_)) => {}
                Ok(None) => return self.check_length().map(|()| None),
                // An unfinished recording has no last page, and no length to hold it to.
                Err(CodecError::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                    return self.check_length().map(|()| None);
                }
                // One Ogg stream follows another.
                Err(CodecError::ResetRequired) => self.restart()?,
                Err(error) => return Err(unreadable(self.name, &error)),
            }
        }
    }

    fn restart(&mut self) -> Result<()> {
        (self.track, self.decoder) = start_track(self.name, &*self.reader)?;
        Ok(())
    }

    /// Appends the packet's samples. Gives nothing if it has none.
    fn decode(&mut self, packet: &Packet, block: &mut Vec<f32>) -> Result<Option<Format>, CodecError> {
        let decoded = self.decoder.decode(packet)?;
        decoded.copy_to_vec_interleaved(&mut self.samples);
        block.extend_from_slice(&self.samples);
        self.frames_read += decoded.frames() as u64;
        let format = Format { rate: decoded.spec().rate() as usize, channels: decoded.spec().channels().count() };
        Ok((!self.samples.is_empty()).then_some(format))
    }

    /// Where MP3 files have been joined, the first one's header states only its own length.
    fn is_past_stated_end(&self, packet: &Packet) -> bool {
        let end = self.track.num_frames.map(|frames| frames + u64::from(self.track.padding.unwrap_or(0)));
        end.is_some_and(|end| u64::try_from(packet.pts.get()).is_ok_and(|start| start >= end))
    }

    /// Keeps a frame of MP3 that the decoder refused. Once there are enough for a new sound, decodes them as that.
    fn set_aside(&mut self, packet: Packet, block: &mut Vec<f32>) -> Result<Option<Format>> {
        /// The bytes of a header that give the version and the layer.
        const START: usize = 2;
        self.refused.retain(|earlier| earlier.data.get(..START) == packet.data.get(..START));
        self.refused.push(packet);
        if self.refused.len() < FRAMES_FOR_NEW_SOUND {
            return Ok(None);
        }
        self.restart()?;
        let mut format = None;
        for packet in std::mem::take(&mut self.refused) {
            format = self.decode(&packet, block).ok().flatten().or(format);
        }
        Ok(format)
    }

    /// The readers pass over what is damaged, so only the length tells of it.
    fn check_length(&self) -> Result<()> {
        let Self { name, frames_read, .. } = *self;
        let Some(stated) = self.track.num_frames.filter(|&stated| frames_read < stated) else { return Ok(()) };
        // Programs that cut MP3 files leave the header as it was.
        ensure!(
            name == MP3,
            InvalidValue,
            "the {name} file is truncated or corrupt: it has {frames_read} of its {stated} frames"
        );
        log::warn!("the {name} file has {frames_read} frames of sound, and its header states {stated}");
        Ok(())
    }
}
