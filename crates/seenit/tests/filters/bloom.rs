use std::ops::Range;

use seenit::{Bloom, Encode, Error, FilterSpec, Memory};

fn holding(spec: FilterSpec, keys: Range<u64>) -> Bloom {
    let mut filter = Bloom::from_spec(spec, &Memory::default()).unwrap();
    keys.for_each(|key| _ = filter.insert(key).unwrap());
    filter
}

#[test]
fn a_full_filter_refuses_new_keys_and_still_knows_old_ones() {
    let mut filter = holding(FilterSpec::fixed(3, 1e-9), 0..3);
    let before = filter.to_bytes();
    assert_eq!(filter.insert(3), Err(Error::Full { capacity: 3 }));
    assert_eq!(filter.insert(2), Ok(false));
    assert_eq!(filter.to_bytes(), before);
}

#[test]
fn growth_multiplies_the_capacity() {
    let spec = FilterSpec { capacity: 4, growth: 3, ..FilterSpec::growing(1e-9) };
    for (keys, layers, capacity) in [(4, 1, 4), (5, 2, 16), (16, 2, 16), (17, 3, 52)] {
        let filter = holding(spec, 0..keys);
        assert_eq!((filter.len(), filter.layers(), filter.capacity()), (keys, layers, capacity));
        assert_eq!(Bloom::bytes_for(spec, keys), Ok(filter.memory_bytes() as u64));
    }
}

#[test]
fn a_fast_start_grows_eightfold_twice_and_then_doubles() {
    let spec = FilterSpec { growth: FilterSpec::FAST_START, ..FilterSpec::fixed(1, 1e-9) };
    for (keys, capacity) in [(2, 9), (10, 73), (74, 201), (202, 457)] {
        let filter = Bloom::from_bytes(&holding(spec, 0..keys).to_bytes()).unwrap();
        assert_eq!((filter.capacity(), filter.spec()), (capacity, spec));
        assert_eq!(Bloom::bytes_for(spec, keys), Ok(filter.memory_bytes() as u64));
    }
}

#[test]
fn a_union_equals_one_filter_given_all_the_keys() {
    for spec in [
        FilterSpec::fixed(10_000, 0.01),
        FilterSpec { growth: 2, ..FilterSpec::fixed(10_000, 1e-5) },
    ] {
        let mut union = holding(spec, 0..7000);
        union.union_with(&holding(spec, 3000..10_000)).unwrap();
        let whole = holding(spec, 0..10_000);
        assert!((0..100_000).all(|key| union.may_contain(key) == whole.may_contain(key)));
        assert!(union.len().abs_diff(10_000) < 200 && union.estimated_len().abs_diff(10_000) < 200);
    }
}

#[test]
fn a_union_that_would_break_a_promise_is_refused() {
    let spec = FilterSpec::fixed(1000, 0.01);
    let mut filter = holding(spec, 0..900);
    let before = filter.to_bytes();
    let mut refusal = |other| filter.union_with(&other).unwrap_err().to_string();
    assert!(refusal(holding(spec, 900..1800)).contains("rate would be"));
    assert!(refusal(holding(FilterSpec::fixed(2000, 0.01), 0..1)).contains("shapes differ"));
    assert!(refusal(holding(FilterSpec { seed: 1, ..spec }, 0..1)).contains("seeds differ"));
    assert!(refusal(holding(FilterSpec::growing(0.01), 0..2000)).contains("has grown"));
    assert_eq!(filter.to_bytes(), before);
}

#[test]
fn a_filter_sized_by_bytes_uses_them() {
    for (bytes, rate) in [(64, 0.01), (100_000, 0.01), (1 << 20, 1e-6)] {
        let used = Bloom::with_bytes(bytes, rate).unwrap().memory_bytes() as u64;
        assert!(used <= bytes && used + 256 > bytes, "{used} of {bytes}");
    }
    assert!(Bloom::with_bytes(63, 0.01).is_err());
    assert!(Bloom::with_bytes(u64::MAX, 0.01).is_err());
}

#[test]
fn the_estimate_covers_every_layer() {
    let estimate = holding(FilterSpec::growing(1e-3), 0..50_000).estimated_len();
    assert!(estimate.abs_diff(50_000) < 500, "{estimate}");
}

#[test]
fn a_layer_of_any_size_can_be_added_early() {
    let mut filter = holding(FilterSpec::growing(1e-6), 0..10);
    filter.grow_by(3).unwrap();
    assert_eq!((filter.layers(), filter.capacity()), (2, 13));
    assert!((0..20).all(|key| filter.insert(key) == Ok(key >= 10)));
    assert!(filter.grow_by(0).is_err() && Bloom::new(10, 0.1).unwrap().grow_by(3).is_err());
}

#[test]
fn sizing_an_endless_chain_of_layers_is_refused_at_once() {
    let spec = FilterSpec { capacity: 1, growth: 1, ..FilterSpec::growing(0.01) };
    assert!(Bloom::bytes_for(spec, 100).is_ok() && Bloom::bytes_for(spec, u64::MAX).is_err());
}
