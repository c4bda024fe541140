//! `convert` between seenit's own files.

use crate::folder::Folder;

#[test]
fn a_copy_has_the_keys_and_rules_and_replaces_what_was_there() {
    let folder = Folder::new();
    folder.printed("add a -i --range 0..99999 -", "Ann\nBob\n");
    folder.printed("add b -i", "old\n");
    folder.printed("convert a b", "");
    assert!(folder.keys("b") == folder.keys("a"));
    assert_eq!(folder.printed("filter b", "ANN\nold\n99999\n"), "ANN\n99999\n");

    folder.printed("convert a f --approx 1e-6", "");
    folder.printed("convert f g", "");
    assert_eq!(folder.printed("has g BOB 7", ""), "probably\nprobably\n");
    folder.run("convert a g", "").assert_failed_with("another kind");
    assert_eq!(folder.printed("has g BOB", ""), "probably\n");
}
