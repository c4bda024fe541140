//! The exact sets' stored form.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use seenit::{Encode, IntSet, KeySet, Memory};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len() / 2).map(|at| u8::from_str_radix(&text[2 * at..][..2], 16).unwrap()).collect()
}

/// Dense and sparse integers at both ends of the range, short and long text, and removals.
fn mixed_set(scale: u64) -> KeySet {
    let (mut set, mut rng) =
        (KeySet::with_seed_in(7, &Memory::default()), SmallRng::seed_from_u64(1));
    set.extend((0..30 * scale).filter(|n| n % 7 != 0).flat_map(|n| [n, u64::MAX - n]));
    set.extend((0..3 * scale).map(|_| rng.random::<u64>()));
    set.extend((0..scale).map(|n| format!("https://example.com/{n}")));
    set.extend([String::new(), "x".repeat(20 * scale as usize)]);
    (0..scale / 2).for_each(|n| assert!(set.remove(format!("https://example.com/{n}"))));
    set
}

#[test]
fn sets_of_every_shape_come_back_equal() {
    for set in [KeySet::new(), KeySet::from_iter(["a"]), KeySet::from_iter([0]), mixed_set(100_000)]
    {
        let copy = KeySet::from_bytes(&set.to_bytes()).unwrap();
        assert!(copy == set && copy.seed() == set.seed());
        assert!(IntSet::from_bytes(&set.ints().to_bytes()).unwrap() == *set.ints());
    }
}

#[test]
fn dense_integers_are_stored_in_about_a_bit_each() {
    let set = IntSet::from_iter(1_000_000_000..1_004_000_000);
    assert!(set.to_bytes().len() < 4_000_000 / 4);
}

#[test]
fn the_first_version_stays_readable() {
    let mut set = KeySet::with_seed_in(7, &Memory::default());
    set.extend(["5", "300", "apple", ""]);
    const STORED: &str = "\
        7365656e6974010500000000000000000100000000000000100000000000000007000000000000000400000000\
        0000007bf46c227365656e697401050100000000000000010000000000800004000000000000000105a7029d6e\
        4a2c7365656e69740105010000000000800000000000000000000700000000000000056170706c65006b69db3e";
    assert_eq!(hex(&set.to_bytes()), STORED);
    assert!(KeySet::from_bytes(&unhex(STORED)).unwrap() == set);

    // Written by hand: a head for 2 keys, and a bitmap of one line at 1024 with bits 0 and 9 set.
    let head = chunk(4, 0, 3, &2u64.to_le_bytes());
    let bitmap = chunk(4, 3, 0, &[&[0, 1, 2][..], &[0; 62]].concat());
    assert!(IntSet::from_bytes(&[head, bitmap].concat()).unwrap().iter().eq([1024, 1033]));
}

fn chunk(kind: u8, cursor: u64, next: u64, part: &[u8]) -> Vec<u8> {
    let words = [cursor, next, part.len() as u64].map(u64::to_le_bytes);
    let covered = [b"seenit\x01", &[kind][..], words.as_flattened(), part].concat();
    [&covered[..], &crc32fast::hash(&covered).to_le_bytes()].concat()
}

#[test]
fn damage_under_a_valid_checksum_is_refused_or_gives_a_sound_set() {
    let mut chunks = Vec::new();
    let keep = |chunk: &[u8]| {
        chunks.push(chunk.to_vec());
        Ok::<_, ()>(())
    };
    mixed_set(100).for_each_chunk(keep).unwrap();
    let (mut rng, mut refused) = (SmallRng::seed_from_u64(2), 0);
    for _ in 0..2000 {
        let mut chunks = chunks.clone();
        let victim = rng.random_range(0..chunks.len());
        let (chunk, byte) = (&mut chunks[victim], [0, 0xff, rng.random()][rng.random_range(0..3)]);
        let end = chunk.len() - 4;
        let at = rng.random_range(8..end);
        chunk[at..end.min(at + rng.random_range(1..12))].fill(byte);
        let checksum = crc32fast::hash(&chunk[..end]);
        chunk[end..].copy_from_slice(&checksum.to_le_bytes());
        match KeySet::from_bytes(&chunks.concat()) {
            Ok(set) => {
                assert_eq!(set.iter().filter(|key| set.contains(key)).count() as u64, set.len())
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 500);
}

#[test]
fn any_cursor_gives_a_chunk_or_an_error() {
    let set = mixed_set(100);
    for cursor in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]) {
        let mut out = Vec::new();
        assert_eq!(set.write_chunk(cursor, &mut out).is_err(), out.is_empty());
    }
}
