//! Two services share one guard, with Redis as their cache and SQLite as their database.
//!
//! Start a server with the seenit module, or with `BF.*` of its own, and run:
//!
//! ```sh
//! cargo run --release -p seenit-redis --example shared_guard -- redis://localhost:6379/0
//! ```
//!
//! It writes the keys `shop:ids` and `shop:product:*`.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};
use seenit::{Guard, KeyBatch};
use seenit_redis::redis::cmd;
use seenit_redis::{RedisSet, SetKey, Spec};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const PRODUCTS: u32 = 1000;
const REQUESTS: u32 = 10_000;
const FILTER: Spec =
    Spec { rate: Some(0.01), capacity: None, window: None, parts: None, bitmap: false };

/// One instance of the service. Each has its own connections, as if on its own machine.
struct Shop {
    database: Connection,
    redis: SetKey,
    guard: Guard<RedisSet>,
}

impl Shop {
    fn open(server: &str, database: &Path) -> Result<Self> {
        let database = Connection::open(database)?;
        database.execute_batch(
            "PRAGMA synchronous = OFF;
             CREATE TABLE IF NOT EXISTS product (id INTEGER PRIMARY KEY, name TEXT NOT NULL)",
        )?;
        let redis = SetKey::connect(&format!("{server}#shop:ids").parse()?)?;
        // A filter that is missing, or was evicted, would hide every product. Fill it first.
        if redis.layout()?.is_none() {
            rebuild_filter(&redis, &database)?;
        }
        Ok(Self { guard: Guard::new(redis.open()?), database, redis })
    }

    fn add(&self, id: u32, name: &str) -> Result<()> {
        self.database.prepare_cached("INSERT INTO product VALUES (?, ?)")?.execute((id, name))?;
        // After the commit, so that a rebuild learns of the id from one side or the other. If this
        // fails it must be tried again: until then the other instances don't see the product.
        Ok(self.guard.add(id)?)
    }

    fn name(&self, id: u32) -> Result<Option<String>> {
        let key = format!("shop:product:{id}");
        // A cache that fails is a cache that misses.
        let cache = |command: &_| {
            self.redis.with_server(|server| server.ask(&key, command)).unwrap_or(None)
        };
        let from_database = || {
            let mut query =
                self.database.prepare_cached("SELECT name FROM product WHERE id = ?")?;
            let name: Option<String> = query.query_row([id], |row| row.get(0)).optional()?;
            if let Some(name) = &name {
                cache(cmd("SET").arg(&key).arg(name).arg("EX").arg(60));
            }
            Ok(name)
        };
        self.guard.get(id, || Ok(cache(cmd("GET").arg(&key))), from_database)
    }
}

/// Sheds deleted ids. Every instance goes on serving meanwhile.
fn rebuild_filter(redis: &SetKey, database: &Connection) -> Result<()> {
    let mut rebuild = redis.rebuild(&FILTER)?;
    let mut query = database.prepare("SELECT id FROM product")?;
    let ids = query.query_map((), |row| row.get::<_, u32>(0))?;
    rebuild.fill(&ids.collect::<rusqlite::Result<KeyBatch>>()?)?;
    Ok(rebuild.finish()?)
}

/// One instance stocks the shop. The other gets requests, of which nine in ten are for missing
/// products. Returns that one, and how many requests found a product.
fn flood(server: &str, database: &Path) -> Result<(Shop, u32)> {
    let (back_office, storefront) = (Shop::open(server, database)?, Shop::open(server, database)?);
    (0..2 * PRODUCTS).try_for_each(|id| back_office.add(id, &format!("product {id}")))?;
    back_office.database.execute("DELETE FROM product WHERE id >= ?", [PRODUCTS])?;
    rebuild_filter(&back_office.redis, &back_office.database)?;
    let mut found = 0;
    for request in 0..REQUESTS {
        let id = if request % 10 == 0 { request % PRODUCTS } else { PRODUCTS + request };
        found += u32::from(storefront.name(id)?.is_some());
    }
    Ok((storefront, found))
}

fn main() -> Result<()> {
    let server = std::env::args().nth(1).unwrap_or("redis://localhost:6379/0".into());
    let folder = tempfile::tempdir()?;
    let (shop, found) = flood(&server, &folder.path().join("shop.db"))?;
    let stats = shop.guard.stats();
    println!("{REQUESTS} requests found {found} products");
    println!(
        "the guard saved {} queries, and let {} needless ones through",
        stats.blocked, stats.false_positives
    );
    Ok(())
}

#[test]
fn the_guard_saves_queries_and_hides_nothing_even_once_its_filter_is_gone() {
    use seenit_test_servers::{Module, Server};

    let server = Server::start(Module::Loaded);
    let address = format!("redis://127.0.0.1:{}", server.port);
    let (shop, found) = flood(&address, &server.folder().join("shop.db")).unwrap();
    let stats = shop.guard.stats();
    assert_eq!((found, stats.blocked + stats.false_positives), (1000, 9000));
    assert!(stats.false_positives < 90);
    assert_eq!(server.ask::<String>("GET shop:product:10"), "product 10");

    server.run("FLUSHALL");
    assert_eq!(shop.name(7).unwrap().as_deref(), Some("product 7"));
    let restarted = Shop::open(&address, &server.folder().join("shop.db")).unwrap();
    assert!(restarted.guard.admits(8));
}
