//! Union, intersection and difference beside those of `BTreeSet`.

use std::collections::BTreeSet;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use seenit_store::{Access, Commit, Operation, Options, Place, SetFile, Settings};

use crate::{any_key, apply, at, cramped, listed};

#[test]
fn results_match_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = SmallRng::seed_from_u64(1);
    let options = cramped(40_000, 2);
    let sets = [(40_000, 65_536..=140_000), (9000, 1..=1), (20_000, 100_000..=110_000)].map(
        |(count, range)| {
            let path = folder.path().join(count.to_string());
            let keys: Vec<_> = (0..count).map(|_| any_key(&mut random, 60_000)).collect();
            apply(&path, Access::Add, &Options::default(), &keys);
            // These stay as runs of their own.
            for access in [Access::Add, Access::Remove] {
                let mut set = SetFile::new(&path).open(access, &Options::default()).unwrap();
                let count = random.random_range(50..500);
                set.judge(&Vec::from_iter((0..count).map(|_| any_key(&mut random, 60_000))))
                    .unwrap();
                if access == Access::Add {
                    set.add_range(range.clone()).unwrap();
                }
                set.commit(Commit::Interim).unwrap();
            }
            (SetFile::new(&path), listed(&path, &options))
        },
    );
    let result = folder.path().join("result");
    for order in [
        &[0, 1][..],
        &[1, 0],
        &[2, 0, 1],
        &[0, 0],
        &[0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1],
    ] {
        for operation in [Operation::Union, Operation::Intersect, Operation::Diff] {
            let models = order.iter().map(|&set| sets[set].1.clone());
            let expected: BTreeSet<String> = (models.reduce(|a, b| match operation {
                Operation::Union => &a | &b,
                Operation::Intersect => &a & &b,
                Operation::Diff => &a - &b,
            }))
            .unwrap();
            let others: Vec<&dyn Place> = order[1..].iter().map(|&set| &sets[set].0 as _).collect();
            for target in [None, Some(&SetFile::new(&result) as &dyn Place)] {
                let keys = sets[order[0]].0.combine(operation, &others, target, &options).unwrap();
                assert_eq!(keys, expected.len() as u64, "{operation:?} {order:?}");
            }
            assert!(listed(&result, &options) == expected);
        }
    }
}

#[test]
fn filters_have_union_alone_and_the_target_may_be_a_source() {
    let folder = tempfile::tempdir().unwrap();
    let options = at(0, Settings { rate: Some(1e-6), capacity: Some(1000), ..Settings::default() });
    let [a, b] = ["a", "b"].map(|name| {
        apply(&folder.path().join(name), Access::Add, &options, &[name]);
        SetFile::new(folder.path().join(name))
    });
    let refusal = a.combine(Operation::Diff, &[&b], Some(&a), &options).unwrap_err();
    assert!(refusal.to_string().contains("union only"));
    assert_eq!(a.combine(Operation::Union, &[&b], Some(&a), &options).unwrap(), 2);
    assert_eq!(
        apply(a.path().unwrap(), Access::Read, &options, &["a", "b", "c"]),
        [false, false, true]
    );
}
