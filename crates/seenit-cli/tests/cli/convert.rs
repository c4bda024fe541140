//! `convert` between seenit's own files.

use crate::run::{printed, run, seenit};

#[test]
fn a_copy_has_the_keys_and_rules_and_replaces_what_was_there() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b, f, g] =
        ["a", "b", "f", "g"].map(|name| format!("{}/{name}", folder.path().display()));
    printed(&["add", &a, "-i", "--range", "0..99999", "-"], b"Ann\nBob\n");
    printed(&["add", &b, "-i"], b"old\n");
    printed(&["convert", &a, &b], b"");
    assert_eq!(printed(&["list", &b], b"").len(), printed(&["list", &a], b"").len());
    assert_eq!(printed(&["filter", &b], b"ANN\nold\n99999\n"), b"ANN\n99999\n");

    printed(&["convert", &a, &f, "--approx", "1e-6"], b"");
    printed(&["convert", &f, &g], b"");
    assert_eq!(printed(&["has", &g, "BOB", "7"], b""), b"probably\nprobably\n");
    run(&mut seenit(&["convert", &a, &g]), b"").assert_failed_with("another kind");
    assert_eq!(printed(&["has", &g, "BOB"], b""), b"probably\n");
}
