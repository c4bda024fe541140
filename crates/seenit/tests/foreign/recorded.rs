//! Every filter, size and hash in the manifest.

use seenit::Memory;
use seenit::foreign::{ClassicBloom, Format, GoForm, KeyEncoding, Scheme, Shape};

use crate::manifest::{Entry, MANIFEST, entries, from_hex, sha256};

fn filters() -> Vec<Entry> {
    entries(&["guava", "bits-and-blooms", "redisson"])
}

fn load(entry: &Entry) -> ClassicBloom {
    match entry.format().parse().unwrap() {
        Format::Redisson(keys) => {
            let shape = Shape::new(Scheme::Redisson, entry.number("m"), entry.number("k") as u32);
            ClassicBloom::from_redis_string(
                shape.unwrap(),
                keys,
                &entry.bytes(),
                &Memory::default(),
            )
        }
        format => ClassicBloom::from_bytes(format, &entry.bytes()),
    }
    .unwrap()
}

fn found(filter: &ClassicBloom, keys: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut answers = vec![false; keys.len()];
    filter.may_contain_many(&keys, &mut answers).unwrap();
    assert!(keys.iter().zip(&answers).all(|(key, &is)| filter.may_contain(key) == Ok(is)));
    keys.into_iter().zip(answers).filter_map(|(key, is)| is.then_some(key)).collect()
}

#[test]
fn each_filter_answers_and_grows_as_in_its_tool() {
    assert_eq!(filters().len(), 24);
    for entry in filters() {
        let (mut filter, name) = (load(&entry), entry.text("file"));
        let shape = filter.shape();
        assert_eq!((shape.bits(), shape.hashes().into()), (entry.number("m"), entry.number("k")));
        assert_eq!(found(&filter, entry.members()), entry.members(), "{name}");
        assert_eq!(found(&filter, entry.sequence("probes")), entry.true_probes(), "{name}");
        assert_eq!(filter.estimated_len(), entry.number("estimated_count"), "{name}");
        if let Some(rate) = entry.0["expected_fpp"].as_f64() {
            assert!((filter.current_rate() / rate - 1.0).abs() < 1e-12, "{name}");
        }
        assert_eq!(sha256(&filter.to_bytes()), entry.text("sha256"), "{name}");

        let (extra, mut one_by_one) = (entry.sequence("extra"), filter.try_clone().unwrap());
        let mut new = vec![false; extra.len()];
        filter.insert_many(&extra, &mut new).unwrap();
        assert!(extra.iter().zip(new).all(|(key, new)| one_by_one.insert(key) == Ok(new)));
        assert_eq!(filter.ones(), one_by_one.ones());
        for filter in [filter, one_by_one] {
            assert_eq!(sha256(&filter.to_bytes()), entry.text("sha256_after_extra"), "{name}");
        }
    }
}

#[test]
fn a_filter_made_here_has_its_tools_very_bytes() {
    for entry in filters() {
        let (params, name) = (&entry.0["params"], entry.text("file"));
        let (shape, format) = (load(&entry).shape(), entry.format().parse::<Format>().unwrap());
        if let (Some(keys), Some(rate)) = (params["n"].as_u64(), params["p"].as_f64()) {
            assert_eq!(Shape::for_capacity(shape.scheme(), keys, rate), Ok(shape), "{name}");
        }
        let mut filter =
            ClassicBloom::with_shape(shape, format.keys().unwrap(), &Memory::default()).unwrap();
        let mut new = vec![false; entry.members().len()];
        filter.insert_many(&entry.members(), &mut new).unwrap();
        let new = new.iter().filter(|&&new| new).count() as u64;
        assert_eq!(new, entry.number("adds_reporting_new"), "{name}");
        match entry.text("form") {
            "json" => filter.set_go_form(GoForm::Json),
            "gob" => filter.set_go_form(GoForm::Gob),
            _ => {}
        }
        // Only a file that was read has little-endian words, or spare ones.
        if entry.text("form") == "binary-le" || params["words"].is_u64() {
            assert!(load(&entry).as_bytes().starts_with(filter.as_bytes()), "{name}");
        } else {
            assert_eq!(sha256(&filter.to_bytes()), entry.text("sha256"), "{name}");
        }
    }
}

#[test]
fn sizes_are_each_tools_own() {
    let tools = [
        ("guava-33.6.0", Scheme::Guava),
        ("bits-and-blooms", Scheme::GoBloom),
        ("redisson", Scheme::Redisson),
    ];
    for row in MANIFEST["sizing"].as_array().unwrap() {
        for (tool, scheme) in tools.into_iter().filter(|&(tool, _)| row[tool].is_object()) {
            let shape =
                Shape::for_capacity(scheme, row["n"].as_u64().unwrap(), row["p"].as_f64().unwrap());
            let size = shape.ok().map(|shape| (shape.bits(), shape.hashes().into()));
            assert_eq!(size, row[tool]["m"].as_u64().zip(row[tool]["k"].as_u64()), "{tool}: {row}");
        }
    }
    // The first layer of BF.RESERVE key 0.01 6000.
    let layer = Shape::for_capacity(Scheme::RedisBloom, 6000, 0.005).unwrap();
    assert_eq!((layer.bits(), layer.hashes()), (66176, 8));
    for rate in [0.0, 1.0, f64::NAN, f64::INFINITY] {
        assert!(Shape::for_capacity(Scheme::Guava, 10, rate).is_err());
    }
    assert!(Shape::for_capacity(Scheme::GoBloom, u64::MAX, 0.01).is_err());
}

#[test]
fn single_hashes_are_the_recorded_ones() {
    const BITS: u64 = (1 << 32) - 64;
    let check = |scheme, bytes: &[u8], vector: &serde_json::Value| {
        let [h1, h2] =
            ["h1", "h2"].map(|h| u64::from_str_radix(vector[h].as_str().unwrap(), 16).unwrap());
        let indexes = Shape::new(scheme, BITS, 2).unwrap().indexes(scheme.digest(bytes));
        assert!(indexes.eq([h1, h1.wrapping_add(h2)].map(|h| (h << 1 >> 1) % BITS)), "{vector}");
    };
    for vector in MANIFEST["vectors"]["murmur3"].as_array().unwrap() {
        check(Scheme::Guava, &from_hex(vector["hex"].as_str().unwrap()), vector);
    }
    for vector in MANIFEST["vectors"]["kryo5_highway"].as_array().unwrap() {
        let [kind, key, hex] = ["type", "key", "hex"].map(|field| vector[field].as_str().unwrap());
        let (format, mut bytes) = (format!("redisson:kryo5-{kind}").parse::<Format>(), Vec::new());
        format.unwrap().keys().unwrap().encode(key, &mut bytes).unwrap();
        assert_eq!(bytes, from_hex(hex), "{vector}");
        check(Scheme::Redisson, &bytes, vector);
    }
}

#[test]
fn a_redisbloom_layer_has_the_recorded_false_positives() {
    let shape = Shape::for_capacity(Scheme::RedisBloom, 6000, 0.005).unwrap();
    let mut layer = ClassicBloom::with_shape(shape, KeyEncoding::Raw, &Memory::default()).unwrap();
    let items: Vec<_> = (0..5000).map(|i| format!("item:{i}")).collect();
    layer.insert_many(&items, &mut vec![false; items.len()]).unwrap();
    assert!(layer.as_bytes().starts_with(&from_hex("924a90064ae1108744d0e7189f8204f0")));
    let hits = (0..10_000).filter(|i| layer.may_contain(format!("miss:{i}")).unwrap());
    assert!(hits.eq([
        35, 496, 782, 1083, 2741, 3404, 3552, 3631, 4198, 5521, 7657, 7953, 8224, 8409, 9216
    ]));
}

#[test]
fn a_key_that_the_tool_could_not_have_had_stops_a_batch() {
    let mut filter = ClassicBloom::new(Format::Guava(KeyEncoding::I32Le), 1000, 1e-6).unwrap();
    for bad in ["x", "007", "+7", "-0", "7.0", "2147483648", "-2147483649", ""] {
        let keys: Vec<_> =
            (0..100).map(|i| i.to_string()).chain([bad.into(), "-5".into()]).collect();
        assert_eq!(filter.insert_many(&keys, &mut [false; 102]).unwrap_err().done, 100, "{bad}");
    }
    assert_eq!((filter.may_contain(99), filter.may_contain(-5)), (Ok(true), Ok(false)));
    let refusal = KeyEncoding::Kryo5.encode("-12", &mut Vec::new()).unwrap_err();
    assert!(refusal.to_string().contains("kryo5-long"));
    assert!(KeyEncoding::Utf8.encode(b"\xd3\xc3", &mut Vec::new()).is_err());
}
