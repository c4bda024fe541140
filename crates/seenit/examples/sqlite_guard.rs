//! A guard in front of a cache and a SQLite table, under a flood of ids that don't exist.
//!
//! Run with `cargo run --release -p seenit --example sqlite_guard`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension};
use seenit::{Bloom, Guard};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const PRODUCTS: u32 = 10_000;
const REQUESTS: u32 = 100_000;

struct Shop {
    database: Connection,
    cache: RefCell<HashMap<u32, String>>,
    guard: Guard<Bloom>,
    queries: Cell<u32>,
}

impl Shop {
    fn open() -> Result<Self> {
        let database = Connection::open_in_memory()?;
        database
            .execute("CREATE TABLE product (id INTEGER PRIMARY KEY, name TEXT NOT NULL)", ())?;
        let guard = Guard::new(Bloom::growing(0.01)?);
        Ok(Self { database, cache: RefCell::default(), guard, queries: Cell::new(0) })
    }

    fn add(&self, id: u32, name: &str) -> Result<()> {
        self.database.prepare_cached("INSERT INTO product VALUES (?, ?)")?.execute((id, name))?;
        // After the commit, so that a rebuild learns of the id from one side or the other.
        Ok(self.guard.add(id)?)
    }

    fn name(&self, id: u32) -> rusqlite::Result<Option<String>> {
        let from_cache = || Ok(self.cache.borrow().get(&id).cloned());
        self.guard.get(id, from_cache, || {
            self.queries.set(self.queries.get() + 1);
            let mut query =
                self.database.prepare_cached("SELECT name FROM product WHERE id = ?")?;
            let name: Option<String> = query.query_row([id], |row| row.get(0)).optional()?;
            self.cache.borrow_mut().extend(name.clone().map(|name| (id, name)));
            Ok(name)
        })
    }

    /// Sheds deleted ids. Look-ups and additions could go on meanwhile.
    fn rebuild_guard(&self) -> Result<()> {
        let mut rebuild = self.guard.rebuild(Bloom::growing(0.01)?)?;
        let mut query = self.database.prepare("SELECT id FROM product")?;
        let ids: Vec<u32> =
            query.query_map((), |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
        rebuild.fill(&ids)?;
        rebuild.finish()?;
        Ok(())
    }
}

/// Stocks a shop, and sends it requests of which nine in ten are for missing products.
/// Returns the shop and how many requests found one.
fn flood() -> Result<(Shop, u32)> {
    let shop = Shop::open()?;
    (0..2 * PRODUCTS).try_for_each(|id| shop.add(id, &format!("product {id}")))?;
    shop.database.execute("DELETE FROM product WHERE id >= ?", [PRODUCTS])?;
    shop.rebuild_guard()?;
    let mut found = 0;
    for request in 0..REQUESTS {
        let id = if request % 10 == 0 { request % PRODUCTS } else { PRODUCTS + request };
        found += u32::from(shop.name(id)?.is_some());
    }
    Ok((shop, found))
}

fn main() -> Result<()> {
    let (shop, found) = flood()?;
    let (stats, queries) = (shop.guard.stats(), shop.queries.get());
    println!("{REQUESTS} requests found {found} products with {queries} queries");
    println!(
        "the guard saved {} queries, and let {} needless ones through",
        stats.blocked, stats.false_positives
    );
    Ok(())
}

#[test]
fn every_product_is_found_and_nearly_every_needless_query_saved() {
    let (shop, found) = flood().unwrap();
    let stats = shop.guard.stats();
    assert_eq!((found, stats.blocked + stats.false_positives), (10_000, 90_000));
    assert!(stats.false_positives < 900);
    assert_eq!(u64::from(shop.queries.get()), 1000 + stats.false_positives);
    main().unwrap();
}
