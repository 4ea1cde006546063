//! The pieces that a tokeniser knows, by their text and by their id.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::error::{Result, ensure, err};

/// Every id is below this. It bounds the tables that ids index.
pub(super) const MAX_TOKENS: u32 = 1 << 22;

/// Where a piece lies in the text of all pieces.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn of(self, text: &str) -> &[u8] {
        &text.as_bytes()[self.start as usize..self.end as usize]
    }
}

struct Entry {
    span: Span,
    id: u32,
}

/// All pieces share one string, since a quarter of a million allocations would delay the first token.
#[derive(Default)]
pub(crate) struct Vocabulary {
    text: String,
    /// By id. An unused id has an empty span.
    spans: Vec<Span>,
    entries: HashTable<Entry>,
    hasher: RandomState,
    longest_piece: usize,
}

impl Vocabulary {
    /// A piece that is given twice is found under its later id.
    pub fn insert(&mut self, piece: &str, id: u32) -> Result<()> {
        const LONGEST_PIECE: usize = 8000;
        ensure!(id < MAX_TOKENS, LimitExceeded, "the token id {id} is past the limit of {}", MAX_TOKENS - 1);
        ensure!(piece.len() <= LONGEST_PIECE, LimitExceeded, "a piece is longer than {LONGEST_PIECE} bytes");
        let end = self.text.len() + piece.len();
        ensure!(end <= u32::MAX as usize, LimitExceeded, "the pieces take more than 4 GiB");
        let span = Span { start: self.text.len() as u32, end: end as u32 };
        self.text.push_str(piece);
        self.longest_piece = self.longest_piece.max(piece.len());
        if self.spans.len() <= id as usize {
            // One line of a small file can name a high id.
            let reserved = self.spans.try_reserve(id as usize + 1 - self.spans.len());
            reserved.map_err(|_| err!(OutOfMemory, "there is no memory for a vocabulary of {id} tokens"))?;
            self.spans.resize(id as usize + 1, Span::default());
        }
        self.spans[id as usize] = span;

        let hash = self.hasher.hash_one(piece.as_bytes());
        let is_same = |entry: &Entry| entry.span.of(&self.text) == piece.as_bytes();
        let hash_again = |entry: &Entry| self.hasher.hash_one(entry.span.of(&self.text));
        self.entries.entry(hash, is_same, hash_again).insert(Entry { span, id });
        Ok(())
    }

    pub fn id(&self, piece: impl AsRef<[u8]>) -> Option<u32> {
        let piece = piece.as_ref();
        let entry = self.entries.find(self.hasher.hash_one(piece), |entry| entry.span.of(&self.text) == piece)?;
        Some(entry.id)
    }

    /// The piece that stands for one byte of a character that has no piece.
    pub fn byte_id(&self, byte: u8) -> Option<u32> {
        self.id(format!("<0x{byte:02X}>"))
    }

    pub fn piece(&self, id: u32) -> Option<&str> {
        let span = self.spans.get(id as usize)?;
        Some(&self.text[span.start as usize..span.end as usize]).filter(|piece| !piece.is_empty())
    }

    /// The highest id, plus one.
    pub fn size(&self) -> usize {
        self.spans.len()
    }

    /// In bytes.
    pub fn longest_piece(&self) -> usize {
        self.longest_piece
    }
}
