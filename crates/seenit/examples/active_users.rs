//! Daily active users and retention, from one exact set a day.
//!
//! Run with `cargo run --release -p seenit --example active_users`.

use seenit::IntSet;

const USERS: u64 = 420_000;

/// Stands in for a day's log. User `u` comes every `u % 7 + 1` days, and leaves three events.
fn events(day: u64) -> impl Iterator<Item = u64> {
    let visitors = (0..USERS).filter(move |user| day.is_multiple_of(user % 7 + 1));
    visitors.flat_map(|user| [user; 3])
}

fn week() -> Vec<IntSet> {
    (0..7).map(|day| events(day).collect()).collect()
}

/// The share of one day's users who are back on another.
fn retention(first: &IntSet, later: &IntSet) -> f64 {
    (first & later).len() as f64 / first.len() as f64
}

fn every_day(days: &[IntSet]) -> IntSet {
    days[1..].iter().fold(days[0].clone(), |loyal, day| &loyal & day)
}

fn main() {
    let days = week();
    println!("day   active  retained from day 0   KiB");
    for (number, day) in days.iter().enumerate() {
        let (retained, kib) = (100.0 * retention(&days[0], day), day.memory_bytes() / 1024);
        println!("{number:>3} {:>8} {retained:>19.1}% {kib:>5}", day.len());
    }
    let any_day = days.iter().fold(IntSet::new(), |all, day| &all | day);
    println!("active this week: {}; every day: {}", any_day.len(), every_day(&days).len());
}

#[test]
fn the_figures_follow_from_the_visiting_pattern() {
    let days = week();
    // Day 6 sees those who come every 1, 2, 3 or 6 days.
    assert_eq!(retention(&days[0], &days[6]), 4.0 / 7.0);
    assert_eq!(every_day(&days).len(), USERS / 7);
    main();
}
