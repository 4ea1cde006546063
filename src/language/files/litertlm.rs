//! `.litertlm` files: a header that lists sections, which hold models, a tokeniser and metadata.

use std::io::Read;

use prost::Message;

use super::affixes::{Affixes, Roles};
use super::{Conventions, EMBEDDINGS, PER_LAYER_EMBEDDINGS, Package, Token, TokenizerFile, unsigned_ids};
use crate::error::{Result, bail, ensure, err};
use crate::import::flatbuffer::{Reader, Table};
use crate::language::sampler::Sampling;
use crate::limits::Limit;
use crate::tensor::{Block, Bytes};

const MAGIC: &[u8] = b"LITERTLM";
const MAJOR_VERSION: u32 = 1;

/// Where the file's first numbers are.
mod offset {
    pub const MAJOR_VERSION: usize = 8;
    pub const HEADER_END: usize = 24;
    pub const HEADER: usize = 32;
}

/// The fields of the header's tables.
mod field {
    pub const SECTION_LIST: u16 = 1;
    pub const SECTIONS: u16 = 0;
    pub const ITEMS: u16 = 0;
    pub const BEGIN: u16 = 1;
    pub const END: u16 = 2;
    pub const KIND: u16 = 3;
    pub const ITEM_KEY: u16 = 0;
    pub const ITEM_TYPE: u16 = 1;
    pub const ITEM_VALUE: u16 = 2;
    pub const STRING: u16 = 0;
}

const STRING_ITEM: u8 = 9;

/// What a section holds.
mod kind {
    pub const MODEL: u8 = 3;
    pub const SENTENCEPIECE: u8 = 4;
    pub const METADATA: u8 = 5;
    pub const TOKENIZER_JSON: u8 = 6;
    pub const EXTERNAL_WEIGHTS: u8 = 7;
    pub const EXECUTOR_METADATA: u8 = 9;
}

/// The model that a section without a `model_type` holds.
const NETWORK: &str = "tf_lite_prefill_decode";

/// zlib makes nothing smaller than this part of itself.
const BEST_COMPRESSION: u64 = 1032;

struct Section {
    kind: u8,
    /// In lower case.
    model_type: String,
    bytes: Bytes,
}

pub(super) fn is_litertlm(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

pub(super) fn open(file: &Bytes) -> Result<Package> {
    let sections = sections(file)?;
    let of_kind = |kind| sections.iter().find(|section| section.kind == kind).map(|section| &section.bytes);
    let models = || sections.iter().filter(|section| section.kind == kind::MODEL);
    let model = |name: &str| models().find(|section| section.model_type == name).map(|section| section.bytes.clone());
    let has_external_weights =
        |section: &Section| section.kind == kind::EXTERNAL_WEIGHTS && section.model_type == NETWORK;
    ensure!(!sections.iter().any(has_external_weights), Unsupported, "sections of external weights are not supported");
    let Some(network) = model(NETWORK) else {
        let names: Vec<&str> = models().map(|section| &*section.model_type).collect();
        bail!(
            Unsupported,
            "there is no {NETWORK} section, which is the kind that Serin runs; the models are {names:?}"
        );
    };
    let embedders = [(EMBEDDINGS, "tf_lite_embedder"), (PER_LAYER_EMBEDDINGS, "tf_lite_per_layer_embedder")];
    let is_unused = |name: &&str| *name != NETWORK && embedders.iter().all(|(_, embedder)| embedder != name);
    for name in models().map(|section| &*section.model_type).filter(is_unused) {
        log::warn!("Serin generates from text alone, so it leaves the section {name:?} unused");
    }

    let tokenizer = match (of_kind(kind::SENTENCEPIECE), of_kind(kind::TOKENIZER_JSON)) {
        (Some(model), _) => TokenizerFile::Plain(model.clone()),
        (None, Some(packed)) => TokenizerFile::Deflated(packed.clone()),
        (None, None) => bail!(InvalidModel, "there is no section with a tokeniser"),
    };
    let metadata = Metadata::decode(of_kind(kind::METADATA).map_or(&[][..], |bytes| bytes));
    let metadata = metadata.map_err(|error| err!(InvalidModel, "the metadata is damaged: {error}"))?;
    // Older files give this kind of section to something else.
    let executor =
        of_kind(kind::EXECUTOR_METADATA).and_then(|bytes| ExecutorMetadata::decode(&bytes[..]).ok()?.language);
    let executor = executor.unwrap_or_default();
    ensure!(!executor.is_bidirectional(), Unsupported, "bidirectional attention is not supported");
    let window = executor.window();
    Ok(Package {
        network,
        embedders: embedders.into_iter().filter_map(|(input, name)| Some((input, model(name)?))).collect(),
        tokenizer,
        conventions: Conventions { window, ..metadata.conventions()? },
    })
}

fn number<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    let number = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    number.copied().ok_or_else(|| err!(InvalidModel, "it ends after {} bytes", bytes.len()))
}

fn part(file: &Bytes, begin: u64, end: u64, what: &str) -> Result<Bytes> {
    let part = || file.slice(usize::try_from(begin).ok()?, usize::try_from(end.checked_sub(begin)?).ok()?);
    let len = file.len();
    part().ok_or_else(|| {
        err!(InvalidModel, "{what} lies from {begin} to {end}, and the file has {len} bytes: is it cut short?")
    })
}

fn sections(file: &Bytes) -> Result<Vec<Section>> {
    let version = u32::from_le_bytes(number(file, offset::MAJOR_VERSION)?);
    ensure!(
        version == MAJOR_VERSION,
        Unsupported,
        "this is version {version} of .litertlm, and Serin reads {MAJOR_VERSION}"
    );
    let header_end = u64::from_le_bytes(number(file, offset::HEADER_END)?);
    let header = part(file, offset::HEADER as u64, header_end, "the header")?;
    let reader = Reader::new(&header);
    let section = |table: Table<'_>| {
        Ok(Section {
            kind: table.get(field::KIND)?,
            model_type: model_type(table)?,
            bytes: part(file, table.get(field::BEGIN)?, table.get(field::END)?, "a section")?,
        })
    };
    reader.root()?.table(field::SECTION_LIST)?.tables(field::SECTIONS)?.into_iter().map(section).collect()
}

fn model_type(section: Table<'_>) -> Result<String> {
    for item in section.tables(field::ITEMS)? {
        if item.string(field::ITEM_KEY)? == "model_type" && item.get::<u8>(field::ITEM_TYPE)? == STRING_ITEM {
            return Ok(item.table(field::ITEM_VALUE)?.string(field::STRING)?.to_ascii_lowercase());
        }
    }
    Ok(NETWORK.to_owned())
}

/// The section has the plain size, and then a zlib stream.
pub(super) fn inflate(section: &[u8]) -> Result<Bytes> {
    let size = u64::from_le_bytes(number(section, 0)?);
    Limit::ArchiveBytes.check(size)?;
    let packed = &section[size_of::<u64>()..];
    ensure!(size / BEST_COMPRESSION <= packed.len() as u64, InvalidModel, "{} bytes cannot hold {size}", packed.len());
    let mut plain = Block::zeroed(usize::try_from(size).unwrap_or(usize::MAX))?;
    let mut stream = flate2::bufread::ZlibDecoder::new(packed);
    // Reading past the end is what checks the checksum.
    let surplus = stream.read_exact(&mut plain).and_then(|()| stream.read(&mut [0]));
    let surplus = surplus.map_err(|error| err!(InvalidModel, "it is damaged: {error}"))?;
    ensure!(surplus == 0, InvalidModel, "it holds more than its stated {size} bytes");
    Ok(plain.into())
}

/// `LlmMetadata`.
#[derive(Message)]
struct Metadata {
    #[prost(message, optional, tag = "1")]
    start_token: Option<TokenUnion>,
    #[prost(message, repeated, tag = "2")]
    stop_tokens: Vec<TokenUnion>,
    #[prost(message, optional, tag = "3")]
    roles: Option<PromptTemplates>,
    #[prost(message, optional, tag = "4")]
    sampler: Option<SamplerParameters>,
    #[prost(int32, tag = "5")]
    max_num_tokens: i32,
    #[prost(string, tag = "7")]
    jinja_template: String,
    #[prost(message, optional, tag = "9")]
    suppressed: Option<TokenIds>,
}

#[derive(Message)]
struct TokenUnion {
    #[prost(message, optional, tag = "1")]
    ids: Option<TokenIds>,
    #[prost(string, tag = "2")]
    text: String,
}

#[derive(Message)]
struct TokenIds {
    #[prost(int32, repeated, tag = "1")]
    ids: Vec<i32>,
}

#[derive(Message)]
struct PromptTemplates {
    #[prost(message, optional, tag = "1")]
    user: Option<PromptAffixes>,
    #[prost(message, optional, tag = "2")]
    model: Option<PromptAffixes>,
    #[prost(message, optional, tag = "3")]
    system: Option<PromptAffixes>,
}

#[derive(Message)]
struct PromptAffixes {
    #[prost(string, tag = "1")]
    prefix: String,
    #[prost(string, tag = "2")]
    suffix: String,
}

#[derive(Message)]
struct SamplerParameters {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(int32, tag = "2")]
    k: i32,
    #[prost(float, tag = "3")]
    p: f32,
    #[prost(float, tag = "4")]
    temperature: f32,
}

#[derive(Message)]
struct ExecutorMetadata {
    #[prost(message, optional, tag = "1")]
    language: Option<LanguageExecutor>,
}

#[derive(Message)]
struct LanguageExecutor {
    #[prost(message, repeated, tag = "2")]
    buffers: Vec<StateBuffer>,
    #[prost(message, optional, tag = "3")]
    masks: Option<MaskSettings>,
}

#[derive(Message)]
struct MaskSettings {
    #[prost(int32, tag = "1")]
    global_kind: i32,
    #[prost(int32, tag = "2")]
    local_kind: i32,
    #[prost(int32, tag = "3")]
    window: i32,
}

#[derive(Message)]
struct StateBuffer {
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(int32, tag = "8")]
    least_length: i32,
}

fn positive(number: i32) -> Option<usize> {
    usize::try_from(number).ok().filter(|&number| number > 0)
}

impl Metadata {
    fn conventions(self) -> Result<Conventions> {
        // A start of -1 says that there is none.
        let has_no_start = |start: &TokenUnion| start.ids.as_ref().is_some_and(|list| list.ids == [-1]);
        let start = self.start_token.filter(|start| !has_no_start(start));
        let jinja = Some(self.jinja_template).filter(|source| !source.is_empty());
        Ok(Conventions {
            start: start.map(TokenUnion::token).transpose()?,
            stops: self.stop_tokens.into_iter().map(TokenUnion::token).collect::<Result<_>>()?,
            suppressed: unsigned_ids(&self.suppressed.unwrap_or_default().ids)?,
            template: jinja.or_else(|| Some(self.roles?.roles().template())),
            sampling: self.sampler.map(|sampler| sampler.sampling()).unwrap_or_default(),
            context: positive(self.max_num_tokens),
            ..Conventions::default()
        })
    }
}

impl TokenUnion {
    fn token(self) -> Result<Token> {
        self.ids.map_or(Ok(Token::Text(self.text)), |list| unsigned_ids(&list.ids).map(Token::Ids))
    }
}

impl PromptTemplates {
    fn roles(self) -> Roles {
        let affixes =
            |role: Option<PromptAffixes>| role.map(|role| Affixes { prefix: role.prefix, suffix: role.suffix });
        Roles {
            opening: String::new(),
            user: affixes(self.user).unwrap_or_default(),
            model: affixes(self.model).unwrap_or_default(),
            system: affixes(self.system),
        }
    }
}

impl SamplerParameters {
    fn sampling(&self) -> Sampling {
        const TOP_K: i32 = 1;
        const TOP_P: i32 = 2;
        if !matches!(self.kind, TOP_K | TOP_P) {
            return Sampling::default();
        }
        let has_top_p = self.kind == TOP_P && self.p > 0.0;
        Sampling {
            temperature: self.temperature,
            top_k: positive(self.k).unwrap_or(0),
            top_p: if has_top_p { self.p } else { 1.0 },
            ..Sampling::default()
        }
    }
}

impl LanguageExecutor {
    /// The kind that is bidirectional among a picture's tokens is causal for text.
    fn is_bidirectional(&self) -> bool {
        const BIDIRECTIONAL: i32 = 2;
        self.masks.as_ref().is_some_and(|masks| [masks.global_kind, masks.local_kind].contains(&BIDIRECTIONAL))
    }

    fn window(&self) -> Option<usize> {
        const LOCAL_KEYS: i32 = 3;
        let stated = self.masks.as_ref().and_then(|masks| positive(masks.window));
        // A cache for local attention must be at least as long as its window.
        stated.or_else(|| positive(self.buffers.iter().find(|buffer| buffer.kind == LOCAL_KEYS)?.least_length))
    }
}
