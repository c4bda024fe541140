use rand::Rng;
use seenit::plan::{Structure, Workload};
use seenit::{Bloom, Cuckoo, IntSet, KeySet, Seen};

#[test]
fn a_billion_urls_in_two_gigabytes_need_a_fixed_filter() {
    let plan = Workload { memory: Some(2 << 30), ..Workload::new(1_000_000_000) }.plan().unwrap();
    let best = plan.best().unwrap();
    assert!(
        best.structure == Structure::FixedBloom && (2e-4..5e-4).contains(&best.rate),
        "{best:?}"
    );
    assert!(best.bytes > 2030 << 20 && !plan.choices[0].fits && !plan.choices[2].fits);
    assert!(
        Workload { memory: Some(1 << 20), ..Workload::new(1_000_000_000) }
            .plan()
            .unwrap()
            .best()
            .is_none()
    );
}

#[test]
fn the_exact_set_is_chosen_unless_a_rate_is_given_and_a_filter_is_smaller() {
    let best = |workload: Workload| workload.plan().unwrap().best().unwrap().structure;
    let urls = Workload::new(1000);
    assert_eq!(best(urls), Structure::TextSet);
    assert_eq!(best(Workload { rate: Some(0.01), ..urls }), Structure::FixedBloom);
    assert_eq!(best(Workload { rate: Some(0.01), max_key: Some(2000), ..urls }), Structure::Bitmap);
    assert_eq!(best(Workload { max_key: Some(u64::MAX), ..urls }), Structure::IntTable);
}

#[test]
fn planned_sizes_are_those_of_real_structures() {
    fn filled(mut set: impl Seen, keys: &[impl seenit::AsKey]) -> u64 {
        set.try_insert_many(keys, &mut vec![false; keys.len()]).unwrap();
        set.memory_bytes() as u64
    }
    const KEYS: u64 = 1_500_000;
    let near = |planned: u64, real: u64| {
        assert!(planned.abs_diff(real) < real / 3, "{planned} for {real}")
    };
    for max_key in [40 * KEYS, 1 << 32, u64::MAX] {
        let mut random = crate::random(1);
        let keys: Vec<u64> = (0..KEYS).map(|_| random.random_range(0..=max_key)).collect();
        let plan = Workload { max_key: Some(max_key), ..Workload::new(KEYS) }.plan().unwrap();
        near(plan.choices[0].bytes, filled(IntSet::new(), &keys));
    }
    let keys: Vec<String> = (0..KEYS).map(|n| format!("user:{n:035}")).collect();
    let plan = Workload { key_bytes: 40, rate: Some(1e-3), ..Workload::new(KEYS) }.plan().unwrap();
    near(plan.choices[0].bytes, filled(KeySet::new(), &keys));
    assert_eq!(plan.choices[1].bytes, filled(Bloom::new(KEYS, 1e-3).unwrap(), &keys));
    assert_eq!(plan.choices[2].bytes, filled(Bloom::growing(1e-3).unwrap(), &keys));
    assert_eq!(plan.choices[3].bytes, filled(Cuckoo::new(KEYS, 1e-3).unwrap(), &keys));
}

#[test]
fn impossible_workloads_are_errors_and_huge_ones_are_not() {
    assert!(Workload::new(0).plan().is_err());
    assert!(Workload { max_key: Some(8), ..Workload::new(10) }.plan().is_err());
    assert!(Workload { rate: Some(1.0), ..Workload::new(10) }.plan().is_err());
    for max_key in [None, Some(u64::MAX)] {
        let huge =
            Workload { max_key, key_bytes: u64::MAX, memory: Some(1), ..Workload::new(u64::MAX) };
        assert!(huge.plan().unwrap().best().is_none());
    }
}
