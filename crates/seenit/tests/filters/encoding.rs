use std::ptr::NonNull;

use rand::Rng;
use seenit::encoding::{Decoder, Kind};
use seenit::memory::Source;
use seenit::{Bloom, Cuckoo, Encode, Error, FilterSpec, Memory, Seen, TopK, TopKSpec};

/// Integers, short and long texts, and repeats.
pub fn sample_keys() -> Vec<String> {
    let texts = (0..40).map(|n| "key ".repeat(n));
    (0..60).map(|n| (n % 25 % (n / 3 + 1) * 1001).to_string()).chain(texts).collect()
}

const SMALL: FilterSpec = FilterSpec { capacity: 10, rate: 1e-3, growth: 2, seed: 5 };

fn sample_bloom() -> Bloom {
    let mut filter = Bloom::from_spec(SMALL, &Memory::default()).unwrap();
    filter.insert_many(&sample_keys(), &mut [false; 100]).unwrap();
    filter
}

fn sample_cuckoo() -> Cuckoo {
    let mut filter = Cuckoo::from_spec(SMALL, &Memory::default()).unwrap();
    filter.add_many(&sample_keys()).unwrap();
    filter
}

fn sample_top_k() -> TopK {
    let mut top =
        TopK::from_spec(TopKSpec { k: 3, cells: 16, decay: 0.9, seed: 5 }, &Memory::default())
            .unwrap();
    top.add_many(&sample_keys(), |_, _| {}).unwrap();
    top
}

fn chunks_of(value: &impl Encode) -> Vec<Vec<u8>> {
    let mut chunks = Vec::new();
    value
        .for_each_chunk(|chunk| {
            chunks.push(chunk.to_vec());
            Ok::<_, ()>(())
        })
        .unwrap();
    chunks
}

/// These files must open in every later version. Never write them again.
#[test]
fn the_first_versions_files_still_open() {
    let (bloom, cuckoo, top) = (
        include_bytes!("../golden/bloom-v1.bin"),
        include_bytes!("../golden/cuckoo-v1.bin"),
        include_bytes!("../golden/top-k-v1.bin"),
    );
    let (old_bloom, mut old_cuckoo) =
        (Bloom::from_bytes(bloom).unwrap(), Cuckoo::from_bytes(cuckoo).unwrap());
    assert!(sample_keys().iter().all(|key| old_bloom.may_contain(key) && old_cuckoo.remove(key)));
    assert!(old_cuckoo.is_empty());
    assert_eq!(TopK::from_bytes(top).unwrap().list(), sample_top_k().list());
    // Equal bytes from equal arguments are what let filters from other processes merge.
    assert_eq!(sample_bloom().to_bytes(), bloom);
    assert_eq!(sample_cuckoo().to_bytes(), cuckoo);
    assert_eq!(sample_top_k().to_bytes(), top);
}

struct Forbidden;

// SAFETY: it never gives out a block.
unsafe impl Source for Forbidden {
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        panic!("{bytes} bytes were asked for");
    }

    unsafe fn release(&self, _: NonNull<u8>, _: usize) {}
}

pub fn refuses_damage<T: Encode>(value: &T) {
    let (bytes, forbidden) = (value.to_bytes(), Memory::from_source(Forbidden));
    assert_eq!(T::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    let refused = |bytes: &[u8]| {
        matches!(T::from_bytes_in(bytes, &forbidden), Err(Error::Undecodable(_)))
            && T::read_from(bytes, bytes.len() as u64, &Memory::default()).is_err()
    };
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(refused(&bytes[..at]) && refused(&flipped), "byte {at}");
    }
    assert!(T::from_bytes(&[&bytes[..], &[0]].concat()).is_err());
}

#[test]
fn any_flipped_bit_or_cut_is_refused_before_allocating() {
    refuses_damage(&sample_bloom());
    refuses_damage(&sample_cuckoo());
    refuses_damage(&sample_top_k());
}

/// Changes words and mends the checksums, so that only the checks on the contents stand guard.
pub fn survives_forgery<T: Encode>(value: &T, exercise: impl Fn(T)) {
    let (chunks, mut random, mut accepted) = (chunks_of(value), crate::random(1), 0);
    for _ in 0..4000 {
        let mut chunks = chunks.clone();
        for _ in 0..random.random_range(1..3) {
            let which = random.random_range(0..chunks.len()) * random.random_range(0..2);
            let (covered, checksum) = chunks[which].split_last_chunk_mut::<4>().unwrap();
            let words = covered.as_chunks_mut::<8>().0;
            let word = &mut words[random.random_range(1..words.len())];
            let old = u64::from_le_bytes(*word);
            let choices = [
                0,
                1,
                old ^ 1,
                old.wrapping_add(2),
                old / 2,
                u64::MAX,
                1 << random.random_range(0..64),
            ];
            *word = choices[random.random_range(0..choices.len())].to_le_bytes();
            *checksum = crc32fast::hash(covered).to_le_bytes();
        }
        if let Ok(forged) = T::from_bytes_in(&chunks.concat(), &Memory::capped(256 << 10)) {
            assert!(T::from_bytes(&forged.to_bytes()).is_ok());
            exercise(forged);
            accepted += 1;
        }
    }
    assert!((100..3900).contains(&accepted), "{accepted}");
}

#[test]
fn forged_contents_never_cause_a_panic() {
    fn keeps_new_keys(filter: &mut impl Seen) {
        assert!((0..200).all(|key| filter.try_insert(key).is_err() || filter.may_contain(key)));
    }
    survives_forgery(&sample_bloom(), |mut filter| {
        keeps_new_keys(&mut filter);
        assert!(filter.current_rate() >= 0.0 && filter.len() <= filter.capacity());
    });
    survives_forgery(&sample_cuckoo(), |mut filter| {
        keeps_new_keys(&mut filter);
        assert!(sample_keys().iter().all(|key| filter.add(key).is_err() || filter.remove(key)));
    });
    survives_forgery(&sample_top_k(), |mut top| {
        (0..200).for_each(|key| drop(top.add_by(key % 17, key % 3)));
        assert!(top.list().len() <= top.spec().k as usize);
    });
}

#[test]
fn a_large_filter_travels_in_chunks_and_appears_only_when_whole() {
    let mut filter = Bloom::new(2_000_000, 0.01).unwrap();
    (0..10_000).for_each(|key| drop(filter.insert(key)));
    let chunks = chunks_of(&filter);
    assert_eq!((chunks.len(), Kind::of(&chunks[0])), (4, Ok(Kind::BLOOM)));
    assert!(filter.write_chunk(999_999, &mut Vec::new()).is_err());

    let mut decoder = Decoder::<Bloom>::new(u64::MAX, &Memory::default());
    assert!(decoder.push(&chunks[1]).is_err());
    for chunk in &chunks[..3] {
        assert!(decoder.push(chunk).unwrap().is_none());
        assert!(decoder.push(chunk).is_err());
    }
    assert_eq!(decoder.push(&chunks[3]).unwrap().unwrap().to_bytes(), chunks.concat());

    let cut = &chunks[..2].concat();
    assert!(Bloom::read_from(&cut[..], cut.len() as u64, &Memory::from_source(Forbidden)).is_err());
    let mut stream = &[&chunks.concat()[..], b"rest"].concat()[..];
    assert_eq!(
        Bloom::read_from(&mut stream, u64::MAX, &Memory::default()).unwrap().len(),
        filter.len()
    );
    assert_eq!(stream, b"rest");
}

#[test]
fn the_error_says_what_is_wrong() {
    let error = |bytes: &[u8]| Bloom::from_bytes(bytes).unwrap_err().to_string();
    assert!(error(&sample_cuckoo().to_bytes()).contains("another kind"));
    assert!(error(b"id,name\n").contains("not a seenit encoding"));
    assert!(error(b"seenit\x02\x01").contains("later version"));
    assert!(error(b"").contains("cut off"));
}

#[cfg(feature = "serde")]
#[test]
fn serde_carries_the_encoding() {
    let json = serde_json::to_string(&sample_bloom()).unwrap();
    assert_eq!(serde_json::from_str::<Bloom>(&json).unwrap().to_bytes(), sample_bloom().to_bytes());
    assert!(serde_json::from_str::<Cuckoo>(&json).is_err());
}
