//! The answers recorded from the real tools. The command's tests read them through this file too.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use sha2::{Digest, Sha256};

pub static MANIFEST: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_slice(&std::fs::read(golden("manifest.json")).unwrap()).unwrap()
});

pub fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../seenit/tests/foreign/golden").join(name)
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

/// One stored set, and what its tool said about it.
pub struct Entry(pub &'static Value);

/// The entries that these tools made.
pub fn entries(tools: &[&str]) -> Vec<Entry> {
    let all = MANIFEST["files"].as_array().unwrap().iter().map(Entry);
    let entries: Vec<_> = all.filter(|entry| tools.contains(&entry.text("tool"))).collect();
    assert!(entries.len() >= tools.len());
    entries
}

impl Entry {
    pub fn text(&self, field: &str) -> &'static str {
        self.0[field].as_str().unwrap()
    }

    pub fn number(&self, field: &str) -> u64 {
        self.0[field].as_u64().unwrap()
    }

    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(golden(self.text("file"))).unwrap()
    }

    /// Its name for `--as`.
    pub fn format(&self) -> String {
        let keys = self.text("key_encoding");
        match (self.text("tool"), self.text("form")) {
            ("bits-and-blooms", _) => format!("go-bloom:{keys}"),
            ("java-bitset", "toByteArray") => "bitset".into(),
            ("java-bitset", _) => "bitset-longs".into(),
            ("redis-setbit", _) => "redis-bitmap".into(),
            ("redisson", _) if keys == "kryo5" && self.key_set()["type"] != "string" => {
                format!("redisson:kryo5-{}", self.key_set()["type"].as_str().unwrap())
            }
            (tool, _) => format!("{tool}:{keys}"),
        }
    }

    fn key_set(&self) -> &'static Value {
        &MANIFEST["key_sets"][self.text("key_set")]
    }

    /// The sequence `members`, `probes` or `extra`.
    pub fn sequence(&self, name: &str) -> Vec<Vec<u8>> {
        let sequence = &self.key_set()[name];
        let [start, step, count] =
            ["start", "step", "count"].map(|n| sequence[n].as_i64().unwrap());
        let prefix = sequence["prefix"].as_str().unwrap_or("");
        (0..count).map(|i| format!("{prefix}{}", start + i * step).into_bytes()).collect()
    }

    pub fn members(&self) -> Vec<Vec<u8>> {
        let listed = self.key_set()["listed"].as_array().unwrap().iter();
        let is_hex = self.key_set()["type"] == "bytes";
        let listed = listed.map(|key| key.as_str().unwrap());
        let listed = listed.map(|key| if is_hex { from_hex(key) } else { key.into() });
        listed.chain(self.sequence("members")).collect()
    }

    /// The probes that the tool answered true for.
    pub fn true_probes(&self) -> Vec<Vec<u8>> {
        let (probes, places) = (self.sequence("probes"), self.0["true_probes"].as_array().unwrap());
        places.iter().map(|place| probes[place.as_u64().unwrap() as usize].clone()).collect()
    }
}
