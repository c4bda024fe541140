//! RedisBloom's filters, apart from a server. The module's tests replay its recorded answers.

use std::ops::Range;

use seenit::foreign::redisbloom::{BloomChain, CuckooChain, CuckooSettings};
use seenit::{Encode, Error, FilterSpec, Memory, Seen};

fn holding(keys: Range<u64>) -> BloomChain {
    let mut chain =
        BloomChain::from_spec(FilterSpec::fixed(1000, 1e-6), &Memory::default()).unwrap();
    keys.for_each(|key| _ = chain.try_insert(key).unwrap());
    chain
}

#[test]
fn a_union_past_the_capacity_changes_nothing() {
    let mut chain = holding(0..600);
    let before = chain.to_bytes();
    assert!(matches!(chain.union_with(&holding(600..1200)), Err(Error::PastRate { .. })));
    assert_eq!(chain.to_bytes(), before);
    chain.union_with(&holding(300..900)).unwrap();
    assert!((0..900).all(|key| chain.may_contain(key)) && chain.len().abs_diff(900) < 30);
    assert_eq!(chain.current_rate(), holding(0..900).current_rate());
}

#[test]
fn a_cuckoo_batch_stops_where_a_loop_does() {
    let settings = CuckooSettings::new([2, 20, 0]).unwrap();
    let mut batched = CuckooChain::new(1024, settings, &Memory::default()).unwrap();
    let (mut looped, keys, mut answers) =
        (batched.try_clone().unwrap(), Vec::from_iter(0..2000), [false; 2000]);
    let stop = batched.insert_many(&keys, &mut answers).unwrap_err();
    assert!(keys[..stop.done].iter().zip(answers).all(|(key, new)| looped.insert(key) == Ok(new)));
    assert_eq!(looped.insert(keys[stop.done]), Err(stop.cause));
    assert_eq!(batched.to_bytes(), looped.to_bytes());
    batched.may_contain_many(&keys, &mut answers);
    assert!(keys.iter().zip(answers).all(|(key, found)| looped.may_contain(key) == found));
}
