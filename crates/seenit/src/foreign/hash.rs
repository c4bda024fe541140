//! The hash functions that the other tools use.
//!
//! MurmurHash3 is split in steps, so that a batch can take eight keys at a time in vector
//! registers, and so that Go's second hash can share the first one's work.

use highway::{HighwayHash, HighwayHasher};

/// MurmurHash3 (x64, 128 bits, seed 0) after a key's whole blocks: the state, the key's last 16
/// bytes or all of a shorter one as two words, and its length.
pub(super) type Unfinished = [u64; 5];

const C1: u64 = 0x87c3_7b91_1142_53d5;
const C2: u64 = 0x4cf5_ad43_2745_937f;

#[inline(always)]
fn scramble([k1, k2]: [u64; 2]) -> [u64; 2] {
    [
        k1.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2),
        k2.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1),
    ]
}

#[inline(always)]
fn take_block([h1, h2]: [u64; 2], [k1, k2]: [u64; 2]) -> [u64; 2] {
    let h1 = (h1 ^ k1).rotate_left(27).wrapping_add(h2).wrapping_mul(5).wrapping_add(0x52dc_e729);
    let h2 = (h2 ^ k2).rotate_left(31).wrapping_add(h1).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    [h1, h2]
}

#[inline(always)]
fn avalanche([h1, h2]: [u64; 2], len: u64) -> [u64; 2] {
    #[inline(always)]
    fn mix(word: u64) -> u64 {
        let word = (word ^ word >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
        let word = (word ^ word >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        word ^ word >> 33
    }
    let h1 = (h1 ^ len).wrapping_add(h2 ^ len);
    let (h1, h2) = (mix(h1), mix((h2 ^ len).wrapping_add(h1)));
    [h1.wrapping_add(h2), h1.wrapping_add(h2).wrapping_add(h2)]
}

#[inline(always)]
fn halves(block: u128) -> [u64; 2] {
    [block as u64, (block >> 64) as u64]
}

/// Up to 15 bytes as a little-endian number. Loads that overlap spare a loop over the bytes.
#[inline(always)]
fn short_number(bytes: &[u8]) -> u128 {
    let bits = 8 * bytes.len();
    if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let high = u64::from_le_bytes(high) >> 8 >> (120 - bits);
        u128::from(u64::from_le_bytes(low)) | u128::from(high) << 64
    } else if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let high = u64::from(u32::from_le_bytes(high)) << (bits - 32);
        (u64::from(u32::from_le_bytes(low)) | high).into()
    } else {
        bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)).into()
    }
}

/// `<[u8]>::is_ascii` goes through a short key byte by byte. This shares the hash's loads.
#[inline(always)]
pub(super) fn is_ascii(key: &[u8]) -> bool {
    let block = |start: usize| key[start..].first_chunk().map_or(0, |&it| u128::from_le_bytes(it));
    let any = match key.len() {
        ..16 => short_number(key),
        len @ ..=32 => block(0) | block(len - 16),
        len @ ..=64 => block(0) | block(16) | block(len - 32) | block(len - 16),
        _ => return key.is_ascii(),
    };
    any & u128::from_le_bytes([0x80; 16]) == 0
}

/// MurmurHash3 reads a key in these.
type Block = [u8; 16];

#[inline(always)]
pub(super) fn words(block: Block) -> [u64; 2] {
    halves(u128::from_le_bytes(block))
}

#[inline(always)]
pub(super) fn absorb(state: [u64; 2], block: [u64; 2]) -> [u64; 2] {
    take_block(state, scramble(block))
}

/// Leaves out up to `most` of the last whole blocks, for the caller to [`absorb`].
#[inline(always)]
pub(super) fn start_murmur3_leaving(key: &[u8], most: usize) -> (Unfinished, &[Block]) {
    let blocks = key.as_chunks().0;
    let (now, later) = blocks.split_at(blocks.len().saturating_sub(most));
    let mut state = [0; 2];
    for &block in now {
        state = absorb(state, words(block));
    }
    let [k1, k2] = halves(match key.last_chunk() {
        Some(&last) => u128::from_le_bytes(last),
        None => short_number(key),
    });
    ([state[0], state[1], k1, k2, key.len() as u64], later)
}

#[inline(always)]
pub(super) fn start_murmur3(key: &[u8]) -> Unfinished {
    start_murmur3_leaving(key, 0).0
}

/// The bytes after a key's whole blocks, from its last ones. Vectors can't shift 128 bits at once.
#[inline(always)]
fn left_over([low, high]: [u64; 2], len: u64) -> [u64; 2] {
    let shift = if len < 16 { 0 } else { 128 - len % 16 * 8 };
    let down = |word: u64, shift: u64| if shift < 64 { word >> shift } else { 0 };
    let up = |word: u64, shift: u64| if shift < 64 { word << shift } else { 0 };
    let from_high = up(high, 64u64.wrapping_sub(shift)) | down(high, shift.wrapping_sub(64));
    [down(low, shift) | from_high, down(high, shift)]
}

#[inline(always)]
pub(super) fn finish_murmur3([h1, h2, k1, k2, len]: Unfinished) -> [u64; 2] {
    let [k1, k2] = scramble(left_over([k1, k2], len));
    avalanche([h1 ^ k1, h2 ^ k2], len)
}

/// The hash of the key with a byte 1 appended.
#[inline(always)]
pub(super) fn finish_murmur3_with_one([h1, h2, k1, k2, len]: Unfinished) -> [u64; 2] {
    let (one, [k1, k2]) = (1 << (len % 8 * 8), left_over([k1, k2], len));
    let [k1, k2] = scramble(if len % 16 < 8 { [k1 | one, k2] } else { [k1, k2 | one] });
    let as_block = take_block([h1, h2], [k1, k2]);
    avalanche(if len % 16 == 15 { as_block } else { [h1 ^ k1, h2 ^ k2] }, len + 1)
}

/// HighwayHash with 128 bits of output, under Redisson's key.
pub(super) fn highway(key: &[u8]) -> [u64; 2] {
    const KEY: [u64; 4] = [
        0x9e37_79b9_7f4a_7c15,
        0xf39c_c060_5ced_c834,
        0x1082_276b_f3a2_7251,
        0xf86c_6a11_d0c1_8e95,
    ];
    HighwayHasher::new(highway::Key(KEY)).hash128(key)
}

/// MurmurHash64A, which RedisBloom's Bloom and cuckoo filters use.
#[inline]
pub(super) fn murmur64a(key: &[u8], seed: u64) -> u64 {
    const M: u64 = 0xc6a4_a793_5bd1_e995;
    let (words, rest) = key.as_chunks();
    let mut hash = seed ^ (key.len() as u64).wrapping_mul(M);
    for &word in words {
        let word = u64::from_le_bytes(word).wrapping_mul(M);
        hash = (hash ^ (word ^ word >> 47).wrapping_mul(M)).wrapping_mul(M);
    }
    if !rest.is_empty() {
        hash = (hash ^ short_number(rest) as u64).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 47).wrapping_mul(M);
    hash ^ hash >> 47
}

/// The 32-bit MurmurHash2, which RedisBloom's top-k and its oldest Bloom filters use.
pub(super) fn murmur32(key: &[u8], seed: u32) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks();
    let mut hash = seed ^ key.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M);
    }
    if !rest.is_empty() {
        hash = (hash ^ short_number(rest) as u32).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SMHasher's check: hash the keys [], [0], [0, 1].. under falling seeds, then their hashes.
    fn verification<const N: usize>(hash: impl Fn(&[u8], u32) -> [u8; N]) -> u32 {
        let key: Vec<u8> = (0..=255).collect();
        let hashes: Vec<u8> =
            (0..256).flat_map(|len| hash(&key[..len], 256 - len as u32)).collect();
        u32::from_le_bytes(*hash(&hashes, 0).first_chunk().unwrap())
    }

    #[test]
    fn the_second_murmur_hashes_have_their_published_check_values() {
        assert_eq!(verification(|key, seed| murmur32(key, seed).to_le_bytes()), 0x2786_4c1e);
        let long = |key: &[u8], seed: u32| murmur64a(key, seed.into()).to_le_bytes();
        assert_eq!(verification(long), 0x1f0d_3804);
    }

    #[test]
    fn a_high_bit_is_seen_anywhere_in_a_key() {
        for len in 0..140 {
            assert!(is_ascii(&vec![0x7f; len]));
            for at in 0..len {
                assert!(!is_ascii(&Vec::from_iter((0..len).map(|i| u8::from(i == at) << 7))));
            }
        }
    }

    #[test]
    fn appending_a_one_is_hashing_the_longer_key() {
        for len in 0..70 {
            let key: Vec<u8> = (0..len).map(|at| 255 - 3 * at).chain([1]).collect();
            let shared = finish_murmur3_with_one(start_murmur3(&key[..len.into()]));
            assert_eq!(shared, finish_murmur3(start_murmur3(&key)), "{len}");
        }
    }
}
