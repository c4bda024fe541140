//! Damaged and unusual stored filters.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use seenit::Memory;
use seenit::foreign::{ClassicBloom, Format, GoForm, Header, KeyEncoding, Scheme, Shape};

use crate::manifest::{entries, golden};

const GUAVA: Format = Format::Guava(KeyEncoding::Raw);
const GO: Format = Format::GoBloom(KeyEncoding::Raw);

#[test]
fn every_cut_and_every_other_format_is_refused() {
    for entry in entries(&["guava", "bits-and-blooms"]) {
        let (own, other) = if entry.text("tool") == "guava" { (GUAVA, GO) } else { (GO, GUAVA) };
        let bytes = entry.bytes();
        assert!((0..bytes.len()).all(|len| ClassicBloom::from_bytes(own, &bytes[..len]).is_err()));
        assert!(ClassicBloom::from_bytes(own, &[&bytes[..], b"x"].concat()).is_err());
        assert!(ClassicBloom::from_bytes(other, &bytes).is_err());
    }
}

#[test]
fn a_changed_filter_is_refused_or_works_and_never_takes_much_memory() {
    let mut small = ClassicBloom::new(GO, 10, 0.1).unwrap();
    let mut samples = vec![(GUAVA, ClassicBloom::new(GUAVA, 10, 0.1).unwrap().to_bytes())];
    for form in [GoForm::Binary, GoForm::Gob, GoForm::Json] {
        small.insert(form as u32).unwrap();
        small.set_go_form(form);
        samples.push((GO, small.to_bytes()));
    }
    let (rng, memory, mut opened) = (&mut SmallRng::seed_from_u64(8), Memory::capped(8 << 20), 0);
    for round in 0..40_000 {
        let (format, mut bytes) = samples[round % samples.len()].clone();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..bytes.len());
            match rng.random_range(0..6) {
                0 => bytes.insert(at, rng.random()),
                1 => drop(bytes.remove(at)),
                2 => bytes[at] = b"\0\xff\x7f\x80\xf8=\\9"[rng.random_range(0..8)],
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
        }
        let mut filter = match ClassicBloom::read_from(format, &*bytes, bytes.len() as u64, &memory)
        {
            Ok(filter) => filter,
            Err(error) => {
                assert_eq!(error.kind(), std::io::ErrorKind::InvalidData, "{bytes:x?}");
                continue;
            }
        };
        opened += 1;
        if let Some(header) = Header::parse(format, &bytes, bytes.len() as u64).unwrap() {
            for index in 0..header.shape().bits().min(200) {
                let is_set =
                    header.place(index).is_some_and(|(at, mask)| bytes[at as usize] & mask != 0);
                assert_eq!(is_set, filter.as_bytes()[index as usize / 8] >> (index % 8) & 1 == 1);
            }
        }
        filter.insert("key").unwrap();
        let copy = ClassicBloom::from_bytes(format, &filter.to_bytes()).unwrap();
        assert!(copy.as_bytes() == filter.as_bytes() && copy.ones() == filter.ones(), "{bytes:x?}");
    }
    assert!(opened > 2000, "{opened}");
}

#[test]
fn json_is_read_however_it_was_printed() {
    let clean = std::fs::read_to_string(golden("bits-and-blooms/utf8.json")).unwrap();
    let bit_set = clean.split('"').nth(7).unwrap();
    let read = |text: &str| ClassicBloom::from_bytes(GO, text.as_bytes()).map(|it| it.to_bytes());
    for text in [
        format!("{clean}\n"),
        format!("\u{feff}\r\n{{\r\n  \"b\": \"{bit_set}\",\r\n  \"k\": 7,\r\n  \"m\": 19171\r\n}}"),
        clean.replace('=', "\\u003d"),
    ] {
        assert!(read(&text).unwrap() == clean.as_bytes(), "{text}");
    }
    let standard = clean.replace('-', "+").replace('_', "/");
    assert!(read(&standard.replace('/', "\\/")).unwrap() == standard.as_bytes());
    assert!(read(&clean.replacen('{', "{\"owner\":1,", 1)).is_err());
}

#[test]
fn batches_set_the_bits_that_single_keys_do_in_large_filters() {
    use Scheme::*;
    let rng = &mut SmallRng::seed_from_u64(9);
    let keys: Vec<Vec<u8>> =
        (0..5000).map(|_| (0..rng.random_range(0..200)).map(|_| rng.random()).collect()).collect();
    for scheme in [Guava, Guava32, GoBloom, Redisson, RedisBloom, RedisBloom32] {
        for (bits, hashes) in [(1 << 15, 1), (64 * 1001, 9), (64 * 300_007, 3)] {
            let shape = Shape::new(scheme, bits, hashes).unwrap();
            let mut batched =
                ClassicBloom::with_shape(shape, KeyEncoding::Raw, &Memory::default()).unwrap();
            let (mut single, mut answers) = (batched.try_clone().unwrap(), vec![false; keys.len()]);
            batched.insert_many(&keys[..3001], &mut answers[..3001]).unwrap();
            assert!(
                keys[..3001].iter().zip(&answers).all(|(key, &new)| single.insert(key) == Ok(new))
            );
            assert!(batched.as_bytes() == single.as_bytes() && batched.ones() == single.ones());
            batched.may_contain_many(&keys, &mut answers).unwrap();
            assert!(keys.iter().zip(answers).all(|(key, is)| single.may_contain(key) == Ok(is)));
        }
    }
}
