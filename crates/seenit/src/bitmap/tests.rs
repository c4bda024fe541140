use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::Error;

type Model = BTreeSet<u64>;

/// An index near the edge of a word, a page, a group of pages or `u64` itself.
fn index(random: &mut SmallRng) -> u64 {
    let edges = [0, 512, PAGE_BITS, 3 * PAGE_BITS, 1 << 32, 33 << 27, 1 << 60, u64::MAX];
    let reach = [2, 70, 3000][random.random_range(0..3)];
    edges[random.random_range(0..edges.len())]
        .saturating_add_signed(random.random_range(-reach..=reach))
}

fn random_pair(random: &mut SmallRng) -> (Bitmap, Model) {
    let model: Model = (0..random.random_range(0..60)).map(|_| index(random)).collect();
    (model.iter().copied().collect(), model)
}

fn change_both(random: &mut SmallRng, bitmap: &mut Bitmap, model: &mut Model) {
    let at = index(random);
    let run = at..=at.saturating_add(random.random_range(0..200));
    let batch: Vec<u64> = (0..100).map(|_| index(random)).collect();
    let mut verdicts = [false; 100];
    let (other, other_model) = random_pair(random);
    match random.random_range(0..15) {
        0 => assert_eq!(bitmap.insert(at), model.insert(at)),
        1 => assert_eq!(bitmap.remove(at), model.remove(&at)),
        2 => assert_eq!(bitmap.flip(at), !model.remove(&at) && model.insert(at)),
        3 => assert_eq!(bitmap.set(at, true), !model.insert(at)),
        4 => assert_eq!(bitmap.set(at, false), model.remove(&at)),
        5 => {
            bitmap.insert_range(run.clone());
            model.extend(run);
        }
        6 => {
            bitmap.flip_range(run.clone());
            *model = &*model ^ &run.collect();
        }
        7 => {
            let range = at..index(random);
            bitmap.remove_range(range.clone());
            model.retain(|index| !range.contains(index));
        }
        8 => {
            bitmap.insert_many(&batch, &mut verdicts);
            assert!(batch.iter().map(|&index| model.insert(index)).eq(verdicts));
        }
        9 => {
            bitmap.remove_many(&batch, &mut verdicts);
            assert!(batch.iter().map(|index| model.remove(index)).eq(verdicts));
        }
        10 => (*bitmap, *model) = (&*bitmap & other, &*model & &other_model),
        11 => (*bitmap, *model) = (&*bitmap | other, &*model | &other_model),
        12 => (*bitmap, *model) = (&*bitmap ^ other, &*model ^ &other_model),
        13 => (*bitmap, *model) = (&*bitmap - other, &*model - &other_model),
        _ => bitmap.shrink_to_fit(),
    }
    bitmap.contains_many(&batch, &mut verdicts);
    assert!(batch.iter().map(|index| model.contains(index)).eq(verdicts));
}

fn assert_same_answers(random: &mut SmallRng, bitmap: &Bitmap, model: &Model) {
    assert!(bitmap.iter().eq(model.iter().copied()));
    let mix = |sum: u64, index| sum.rotate_left(5) ^ index;
    assert_eq!(bitmap.iter().skip(1).fold(0, mix), model.iter().copied().skip(1).fold(0, mix));
    assert_eq!((bitmap.count(), bitmap.is_empty()), (model.len() as u64, model.is_empty()));
    assert_eq!((bitmap.first(), bitmap.last()), (model.first().copied(), model.last().copied()));

    let (at, end) = (index(random), index(random));
    assert_eq!(bitmap.next_set(at), model.range(at..).next().copied());
    assert_eq!(bitmap.previous_set(at), model.range(..=at).next_back().copied());
    assert_eq!(bitmap.next_clear(at), (at..=u64::MAX).find(|index| !model.contains(index)));
    assert_eq!(bitmap.previous_clear(at), (0..=at).rfind(|index| !model.contains(index)));

    let within = || model.iter().copied().filter(|index| (at..=end).contains(index));
    assert_eq!(bitmap.count_range(at..=end), within().count() as u64);
    assert!(bitmap.slice(at..=end).into_iter().eq(within().map(|index| index - at)));
    let (mut ours, mut theirs) = (bitmap.range(at..=end), within());
    for _ in 0..within().count() + 2 {
        match random.random() {
            true => assert_eq!(ours.next(), theirs.next()),
            false => assert_eq!(ours.next_back(), theirs.next_back()),
        }
    }

    let (other, other_model) = random_pair(random);
    assert_eq!(bitmap.intersection_count(&other), (model & &other_model).len() as u64);
    assert_eq!(bitmap.intersects(&other), !model.is_disjoint(&other_model));
    assert_eq!(other.is_subset(bitmap), other_model.is_subset(model));
    assert_eq!(*bitmap == other, *model == other_model);
    let (fresh, hasher) = (Bitmap::from_iter(model.iter().copied()), RandomState::new());
    assert!(fresh == *bitmap && fresh.is_subset(bitmap));
    assert_eq!(hasher.hash_one(&fresh), hasher.hash_one(bitmap));
}

#[test]
fn random_operations_match_an_ordered_set() {
    for seed in 0..20 {
        let mut random = SmallRng::seed_from_u64(seed);
        let (mut bitmap, mut model) = (Bitmap::new(), Model::new());
        for _ in 0..50 {
            change_both(&mut random, &mut bitmap, &mut model);
            assert_same_answers(&mut random, &bitmap, &model);
        }
    }
}

#[test]
fn a_range_over_many_pages_has_exact_ends() {
    let (first, end) = ((1 << 32) - 3 * PAGE_BITS - 5, (1 << 32) + 2 * PAGE_BITS + 7);
    let mut bitmap = Bitmap::new();
    bitmap.insert_range(first..end);
    assert_eq!(bitmap.count(), end - first);
    assert_eq!(bitmap.next_clear(first), Some(end));
    assert_eq!(bitmap.previous_clear(end - 1), Some(first - 1));
    bitmap.flip_range(first + 1..=end);
    assert_eq!(format!("{bitmap:?}"), format!("{{{first}, {end}}}"));
}

#[test]
fn flat_forms_have_the_bit_order_of_java() {
    let bitmap = Bitmap::from([0, 9, 65]);
    assert_eq!(bitmap.to_words(), Ok(vec![0x201, 2]));
    assert_eq!(bitmap.to_bytes(), Ok(vec![1, 2, 0, 0, 0, 0, 0, 0, 2]));
    for bitmap in [Bitmap::new(), bitmap, Bitmap::from([7, 3 * PAGE_BITS - 1, 3 * PAGE_BITS])] {
        assert_eq!(Bitmap::from_words(&bitmap.to_words().unwrap()), bitmap);
        assert_eq!(Bitmap::from_bytes(&bitmap.to_bytes().unwrap()), bitmap);
    }
}

#[test]
fn memory_follows_the_bits() {
    let mut bitmap = Bitmap::from([100]);
    assert!(bitmap.memory_bytes() < 400);
    bitmap.insert(u64::MAX);
    assert!(bitmap.memory_bytes() < 80 << 10);
    bitmap.remove_range(101..);
    bitmap.shrink_to_fit();
    assert!(bitmap.memory_bytes() < 400);
    bitmap.clear();
    assert_eq!(bitmap.memory_bytes(), 0);
}

#[test]
fn refused_memory_changes_nothing() {
    let mut bitmap = Bitmap::new_in(&Memory::capped(1 << 20));
    bitmap.insert(5);
    let spread: Vec<u64> = (1..40).map(|page| page * PAGE_BITS).collect();
    let large = Bitmap::from_iter(spread.iter().copied());
    assert!(bitmap.try_insert_range(0..1 << 30).is_err());
    assert!(bitmap.try_flip_range(0..1 << 30).is_err());
    assert!(bitmap.try_union_with(&large).is_err());
    assert!(bitmap.try_symmetric_difference_with(&large).is_err());
    assert_eq!(bitmap, Bitmap::from([5]));

    let stopped = bitmap.try_insert_many(&spread, &mut [false; 39]).unwrap_err();
    assert!(stopped.done >= 14, "the failures above gave their pages back");
    assert!(bitmap.range(6..).eq(spread[..stopped.done].iter().copied()));
    assert!(bitmap.try_clone().is_err() && bitmap.try_flip(u64::MAX).is_err());
}

#[test]
fn an_absurd_range_is_refused_at_once() {
    assert!(matches!(Bitmap::new().try_insert_range(..), Err(Error::OutOfMemory { .. })));
    assert!(Bitmap::from([u64::MAX]).to_bytes().is_err());
}

#[test]
fn every_cpu_level_counts_alike() {
    let mut random = SmallRng::seed_from_u64(1);
    let page: Vec<u64> = (0..300).map(|_| random.random()).collect();
    for (cpu, len) in Cpu::all().flat_map(|cpu| (0..150).map(move |len| (cpu, len))) {
        let (left, right) = (&page[..len], &page[150..]);
        let bits = |word: u64| (0..64).filter(|bit| word >> bit & 1 == 1).count() as u64;
        assert_eq!(words::count(cpu, left), left.iter().map(|&word| bits(word)).sum::<u64>());
        let common: u64 = left.iter().zip(right).map(|(a, b)| bits(a & b)).sum();
        assert_eq!(words::count_common(cpu, left, right), common);
    }
}
