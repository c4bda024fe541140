//! A crawler's frontier: four threads follow links, and no page is queued twice.
//!
//! Run with `cargo run --release -p seenit --example crawler_frontier`.

use std::sync::Mutex;
use std::thread;

use seenit::{Bloom, SharedFilter};

const PAGES: u64 = 50_000;

/// Stands in for fetching a page and finding its links. Most pages are linked to several times.
fn links_on(url: &str) -> Vec<String> {
    let page: u64 = url.rsplit('/').next().and_then(|last| last.parse().ok()).unwrap_or(0);
    let targets = [2 * page, 2 * page + 1, 7 * page + 3, page / 2, 0];
    targets.iter().map(|target| format!("https://example.com/{}", target % PAGES)).collect()
}

/// Returns the pages fetched and the bytes that remembering them took.
fn crawl(start: &str) -> seenit::Result<(usize, usize)> {
    // One new page in a hundred million is skipped by mistake. A `SharedSet` would skip none.
    let queued = SharedFilter::<Bloom>::growing(1e-8)?;
    queued.insert(start)?;
    let (mut frontier, mut fetched) = (vec![start.to_string()], 0);
    while !frontier.is_empty() {
        let next = Mutex::new(Vec::new());
        let visit = |pages: &[String]| -> seenit::Result<()> {
            let links: Vec<String> = pages.iter().flat_map(|page| links_on(page)).collect();
            let mut new = vec![false; links.len()];
            // Of threads that find the same link, exactly one is told that it is new.
            queued.insert_many(&links, &mut new)?;
            let fresh = links.into_iter().zip(new).filter_map(|(link, new)| new.then_some(link));
            next.lock().unwrap().extend(fresh);
            Ok(())
        };
        thread::scope(|scope| {
            let shares = frontier.chunks(frontier.len().div_ceil(4));
            let workers: Vec<_> = shares.map(|pages| scope.spawn(|| visit(pages))).collect();
            workers.into_iter().try_for_each(|worker| worker.join().unwrap())
        })?;
        fetched += frontier.len();
        frontier = next.into_inner().unwrap();
    }
    Ok((fetched, queued.memory_bytes()))
}

fn main() -> seenit::Result<()> {
    let (fetched, bytes) = crawl("https://example.com/0")?;
    println!("fetched {fetched} pages once each, remembered in {} KiB", bytes / 1024);
    Ok(())
}

#[test]
fn every_page_is_fetched_once() {
    assert_eq!(crawl("https://example.com/0").unwrap().0, PAGES as usize);
    main().unwrap();
}
