//! GPT-2's alphabet, which has a visible character for every byte.

/// The bytes that are invisible in Latin-1 take the characters from here on, in order.
const FIRST_SUBSTITUTE: u32 = 0x100;
const SUBSTITUTES: usize = 68;

const fn is_visible(byte: u8) -> bool {
    matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff)
}

struct Alphabet {
    characters: [char; 256],
    invisible_bytes: [u8; SUBSTITUTES],
}

static ALPHABET: Alphabet = {
    let mut alphabet = Alphabet { characters: ['\0'; 256], invisible_bytes: [0; SUBSTITUTES] };
    let mut substitutes = 0;
    let mut byte = 0;
    while byte < 256 {
        if is_visible(byte as u8) {
            alphabet.characters[byte] = byte as u8 as char;
        } else {
            alphabet.characters[byte] = char::from_u32(FIRST_SUBSTITUTE + substitutes as u32).unwrap();
            alphabet.invisible_bytes[substitutes] = byte as u8;
            substitutes += 1;
        }
        byte += 1;
    }
    alphabet
};

pub(super) fn spell(text: &str) -> String {
    text.bytes().map(|byte| ALPHABET.characters[usize::from(byte)]).collect()
}

/// The bytes that a piece spells, if all of it is in the alphabet.
pub(super) fn bytes_of(piece: &str) -> Option<Vec<u8>> {
    let byte_of = |character: char| match u8::try_from(character) {
        Ok(byte) => is_visible(byte).then_some(byte),
        Err(_) => ALPHABET.invisible_bytes.get((character as u32 - FIRST_SUBSTITUTE) as usize).copied(),
    };
    piece.chars().map(byte_of).collect()
}
