//! MediaPipe's `.task` files for language models: a zip archive of models, a SentencePiece model and metadata.

use prost::Message;

use super::affixes::{Affixes, Roles};
use super::{Conventions, EMBEDDINGS, PER_LAYER_EMBEDDINGS, Package, Token, TokenizerFile, unsigned_ids};
use crate::error::{Result, ensure, err};
use crate::import::archive::Archive;
use crate::tensor::Bytes;

const NETWORK: &str = "TF_LITE_PREFILL_DECODE";
const TOKENIZER: &str = "TOKENIZER_MODEL";
const METADATA: &str = "METADATA";

/// MediaPipe puts a few bytes before the archive, to align its first file.
const MOST_LEADING_BYTES: usize = 16;

pub(super) fn is_zip(file: &[u8]) -> bool {
    const FILE_HEADER: &[u8] = b"PK\x03\x04";
    file.windows(FILE_HEADER.len()).take(MOST_LEADING_BYTES + 1).any(|start| start == FILE_HEADER)
}

pub(super) fn open(file: &Bytes) -> Result<Package> {
    let archive = Archive::open(file)?;
    for name in [NETWORK, TOKENIZER, METADATA] {
        let names = || archive.names().collect::<Vec<_>>();
        ensure!(
            archive.contains(name),
            UnknownFormat,
            "this archive is no language model: it has {:?}, and no {name}",
            names()
        );
    }
    let embedders = [(EMBEDDINGS, "TF_LITE_EMBEDDER"), (PER_LAYER_EMBEDDINGS, "TF_LITE_PER_LAYER_EMBEDDER")];
    let embedders = embedders.into_iter().filter(|(_, name)| archive.contains(name));
    let parameters = Parameters::decode(&archive.read(METADATA)?[..]);
    Ok(Package {
        network: archive.read(NETWORK)?,
        embedders: embedders.map(|(input, name)| Ok((input, archive.read(name)?))).collect::<Result<_>>()?,
        tokenizer: TokenizerFile::Plain(archive.read(TOKENIZER)?),
        conventions: parameters
            .map_err(|error| err!(InvalidModel, "the metadata is damaged: {error}"))?
            .conventions()?,
    })
}

/// `LlmParameters`.
#[derive(Message)]
struct Parameters {
    #[prost(int32, optional, tag = "4")]
    start_id: Option<i32>,
    #[prost(string, repeated, tag = "5")]
    stop_tokens: Vec<String>,
    #[prost(string, optional, tag = "6")]
    start_token: Option<String>,
    #[prost(int32, repeated, tag = "7")]
    normalizations: Vec<i32>,
    /// The older form, for the user's turn. Its suffix opens the model's.
    #[prost(message, optional, tag = "8")]
    turn: Option<PromptTemplate>,
    #[prost(message, optional, tag = "17")]
    roles: Option<PromptTemplates>,
    #[prost(int32, repeated, tag = "20")]
    suppressed: Vec<i32>,
}

#[derive(Message)]
struct PromptTemplates {
    #[prost(message, optional, tag = "1")]
    user: Option<PromptTemplate>,
    #[prost(message, optional, tag = "2")]
    model: Option<PromptTemplate>,
    #[prost(message, optional, tag = "3")]
    system: Option<PromptTemplate>,
}

#[derive(Message)]
struct PromptTemplate {
    #[prost(string, tag = "1")]
    opening: String,
    #[prost(string, tag = "2")]
    prefix: String,
    #[prost(string, tag = "3")]
    suffix: String,
}

impl PromptTemplate {
    fn affixes(self) -> Affixes {
        Affixes { prefix: self.prefix, suffix: self.suffix }
    }
}

impl Parameters {
    fn conventions(self) -> Result<Conventions> {
        ensure!(
            self.normalizations.is_empty(),
            Unsupported,
            "the bytes-to-Unicode mapping of .task files is not supported"
        );
        let start_id = self.start_id.map(|id| unsigned_ids(&[id])).transpose()?;
        let by_role = self.roles.map(|roles| Roles {
            opening: String::new(),
            user: roles.user.unwrap_or_default().affixes(),
            model: roles.model.unwrap_or_default().affixes(),
            system: roles.system.map(PromptTemplate::affixes),
        });
        let by_turn = self.turn.map(|turn| Roles {
            opening: turn.opening.clone(),
            user: turn.affixes(),
            // The model ends its own turn.
            model: Affixes { prefix: String::new(), suffix: self.stop_tokens.first().cloned().unwrap_or_default() },
            system: None,
        });
        Ok(Conventions {
            start: self.start_token.map(Token::Text).or(start_id.map(Token::Ids)),
            stops: self.stop_tokens.into_iter().map(Token::Text).collect(),
            suppressed: unsigned_ids(&self.suppressed)?,
            template: by_role.or(by_turn).map(|roles| roles.template()),
            ..Conventions::default()
        })
    }
}
