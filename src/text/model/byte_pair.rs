//! Byte-pair encoding, which starts from characters and joins the best pair of neighbours until none can be joined.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::byte_ids;
use crate::kernels::sentencepiece::Piece;
use crate::text::Allowed;
use crate::text::vocabulary::Vocabulary;

/// What two neighbours become. The lowest rank goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Merge {
    pub rank: u32,
    pub id: u32,
}

/// A merge that was possible when it was queued. The order of the fields is its priority.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    rank: u32,
    left: u32,
    right: u32,
    after: u32,
    id: u32,
}

/// A piece's neighbours, by their index.
#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

/// The neighbour before the first piece, and after a piece that was absorbed.
const NONE: u32 = u32::MAX;

/// Joins pieces for as long as `merge_of` allows. The heap keeps a word of any length at n log n.
pub(crate) fn merge_all(pieces: &mut Vec<Piece>, merge_of: &dyn Fn(&Piece, &Piece) -> Option<Merge>) {
    let link = |index: u32| Link { previous: index.checked_sub(1).unwrap_or(NONE), next: index + 1 };
    let mut links: Vec<Link> = (0..pieces.len() as u32).map(link).collect();
    let candidate = |pieces: &[Piece], links: &[Link], left: u32| {
        let right = links.get(left as usize)?.next;
        let after = links.get(right as usize)?.next;
        let Merge { rank, id } = merge_of(&pieces[left as usize], &pieces[right as usize])?;
        Some(Reverse(Candidate { rank, left, right, after, id }))
    };
    let mut queue: BinaryHeap<_> =
        (0..pieces.len() as u32).filter_map(|left| candidate(pieces, &links, left)).collect();
    while let Some(Reverse(Candidate { left, right, after, id, .. })) = queue.pop() {
        let is_current = links[left as usize].next == right && links[right as usize].next == after;
        if !is_current {
            continue;
        }
        let bytes = pieces[left as usize].bytes.start..pieces[right as usize].bytes.end;
        pieces[left as usize] = Piece { id, bytes };
        links[left as usize].next = after;
        links[right as usize].next = NONE;
        if let Some(link) = links.get_mut(after as usize) {
            link.previous = left;
        }
        queue.extend(candidate(pieces, &links, links[left as usize].previous));
        queue.extend(candidate(pieces, &links, left));
    }
    let mut links = links.iter();
    pieces.retain(|_| links.next().is_some_and(|link| link.next != NONE));
}

/// The model as `tokenizer.json` has it.
pub(crate) struct BytePair {
    /// By the ids of the left and the right piece.
    pub merges: HashMap<[u32; 2], Merge>,
    /// Without one, unknown characters are dropped.
    pub unknown: Option<u32>,
    pub fuses_unknown: bool,
    pub byte_fallback: bool,
    /// A word that is in the vocabulary is taken whole.
    pub prefers_whole_words: bool,
    /// What starts each piece of a word but the first.
    pub prefix: String,
    /// What ends the last piece of a word.
    pub suffix: String,
}

impl BytePair {
    pub fn encode(&self, word: &str, pieces: &Vocabulary, allowed: Allowed<'_>, ids: &mut Vec<u32>) {
        if self.prefers_whole_words
            && let Some(id) = pieces.id(word).filter(|&id| allowed(id))
        {
            return ids.push(id);
        }
        let mut symbols = self.characters(word, pieces, allowed);
        let merge_of = |left: &Piece, right: &Piece| {
            self.merges.get(&[left.id, right.id]).copied().filter(|merge| allowed(merge.id))
        };
        merge_all(&mut symbols, &merge_of);
        ids.extend(symbols.iter().map(|symbol| symbol.id));
    }

    fn characters(&self, word: &str, pieces: &Vocabulary, allowed: Allowed<'_>) -> Vec<Piece> {
        let mut symbols = Vec::with_capacity(word.len());
        let mut spelling = String::new();
        let mut follows_unknown = false;
        for (start, character) in word.char_indices() {
            let bytes = start..start + character.len_utf8();
            spelling.clear();
            if start > 0 {
                spelling.push_str(&self.prefix);
            }
            spelling.push(character);
            if bytes.end == word.len() {
                spelling.push_str(&self.suffix);
            }
            let piece = |id: u32| Piece { id, bytes: bytes.clone() };
            if let Some(id) = pieces.id(&spelling).filter(|&id| allowed(id)) {
                symbols.push(piece(id));
                follows_unknown = false;
            } else if let Some(ids) = self.byte_fallback.then(|| byte_ids(spelling.as_bytes(), pieces)).flatten() {
                symbols.extend(ids.into_iter().map(piece));
                follows_unknown = false;
            } else if !(follows_unknown && self.fuses_unknown) {
                symbols.extend(self.unknown.map(piece));
                follows_unknown = true;
            }
        }
        symbols
    }
}
