//! "Has this user joined this campaign?", exactly, however many requests race.
//!
//! Run with `cargo run --release -p seenit --example campaign`.

use std::collections::HashMap;
use std::thread;

use seenit::SharedSet;

/// A set for each campaign keeps user ids as integers, which take about a bit each when dense.
struct Campaigns(HashMap<&'static str, SharedSet>);

impl Campaigns {
    fn new(names: &[&'static str]) -> Self {
        Self(names.iter().map(|&name| (name, SharedSet::new())).collect())
    }

    /// Whether this request is the one that gets the coupon. Testing and adding are one step.
    fn join(&self, campaign: &str, user: u64) -> bool {
        self.0.get(campaign).is_some_and(|users| users.insert(user))
    }

    fn has_joined(&self, campaign: &str, user: u64) -> bool {
        self.0.get(campaign).is_some_and(|users| users.contains(user))
    }
}

/// Every even user below 400,000 taps "join" on three servers at once. Returns the coupons given.
fn rush(campaigns: &Campaigns) -> usize {
    let server = || (0..400_000).step_by(2).filter(|&user| campaigns.join("spring", user)).count();
    thread::scope(|scope| [(); 3].map(|()| scope.spawn(server)).map(|run| run.join().unwrap()))
        .iter()
        .sum()
}

fn main() {
    let campaigns = Campaigns::new(&["spring", "summer"]);
    let coupons = rush(&campaigns);
    println!(
        "{coupons} coupons for 600000 requests, in {} KiB",
        campaigns.0["spring"].memory_bytes() / 1024
    );
    for (campaign, user) in [("spring", 42), ("spring", 43), ("summer", 42)] {
        println!("user {user} has joined {campaign}: {}", campaigns.has_joined(campaign, user));
    }
}

#[test]
fn each_user_gets_one_coupon() {
    let campaigns = Campaigns::new(&["spring", "summer"]);
    assert_eq!(rush(&campaigns), 200_000);
    assert!(campaigns.has_joined("spring", 42) && !campaigns.has_joined("summer", 42));
    main();
}
