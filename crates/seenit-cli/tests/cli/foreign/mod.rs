//! The commands on other tools' sets.

mod filters;
mod integers;
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../../seenit/tests/foreign/manifest.rs"]
mod manifest;
mod redisson;

use manifest::Entry;

use crate::folder::Folder;

impl Folder {
    /// Checks that `set` has an entry's members, and of its probes just those that its tool had.
    #[track_caller]
    fn assert_answers(&self, set: &str, entry: &Entry) {
        let (filter, members) = (format!("filter --raw {set}"), members_as_lines(entry));
        assert!(self.bytes(&filter, &members) == members, "{set}");
        assert!(
            self.bytes(&filter, joined(entry.sequence("probes"))) == joined(entry.true_probes()),
            "{set}"
        );
    }
}

fn joined(keys: Vec<Vec<u8>>) -> Vec<u8> {
    keys.into_iter().flat_map(|key| key.into_iter().chain(*b"\n")).collect()
}

fn members_as_lines(entry: &Entry) -> Vec<u8> {
    joined(entry.members().into_iter().filter(|key| !key.contains(&b'\n')).collect())
}

fn lines(keys: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    keys.into_iter().map(|key| format!("{key}\n")).collect()
}
