//! The keys, and commands made of them.

/// How key number `n` is spelled. Different numbers give different keys, in a shuffled order.
#[derive(Clone, Copy)]
pub enum Keys {
    /// `user:` and up to 13 digits.
    Users,
    /// Integers below 2^40.
    Ids,
    /// Integers below 2^63.
    WideIds,
}

/// A permutation of the numbers of `bits` bits.
pub fn scramble(mut number: u64, bits: u32) -> u64 {
    for multiplier in [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb] {
        number = (number ^ number >> (bits / 2)).wrapping_mul(multiplier) & ((1 << bits) - 1);
    }
    number
}

impl Keys {
    pub fn spell(self, number: u64, key: &mut Vec<u8>) {
        let (prefix, bits) = match self {
            Self::Users => ("user:", 40),
            Self::Ids => ("", 40),
            Self::WideIds => ("", 63),
        };
        key.clear();
        key.extend(prefix.as_bytes());
        key.extend(itoa::Buffer::new().format(scramble(number, bits)).as_bytes());
    }

    /// Commands that start with `words` and have `batch` keys each.
    pub fn commands(
        self,
        words: &str,
        numbers: impl Iterator<Item = u64>,
        batch: usize,
    ) -> Vec<u8> {
        let (words, numbers): (Vec<_>, Vec<_>) = (words.split(' ').collect(), numbers.collect());
        let (mut out, mut key) = (Vec::new(), Vec::new());
        for numbers in numbers.chunks(batch) {
            header(&mut out, b'*', words.len() + numbers.len());
            words.iter().for_each(|word| bulk(&mut out, word.as_bytes()));
            for &number in numbers {
                self.spell(number, &mut key);
                bulk(&mut out, &key);
            }
        }
        out
    }
}

fn header(out: &mut Vec<u8>, tag: u8, len: usize) {
    out.push(tag);
    out.extend(itoa::Buffer::new().format(len).as_bytes());
    out.extend(b"\r\n");
}

fn bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    header(out, b'$', bytes.len());
    out.extend(bytes);
    out.extend(b"\r\n");
}

/// Draw number `draw` from a million ranks, where rank `r` comes in proportion to about `1 / r`.
pub fn zipf(draw: u64) -> u64 {
    1e6f64.powf(scramble(draw, 53) as f64 / (1u64 << 53) as f64) as u64
}
