//! The hash that stands under the name of a set in parts.
//!
//! Its field `seenit` describes the set, and is written first: of several makers, one wins. The
//! field `parts`, with the parts' names under `0`, `1` and so on, is written once they all exist.

use std::collections::HashMap;
use std::time::Duration;

use redis::{Cmd, cmd};

use crate::parts::part_names;
use crate::{Error, Layout, MOST_PARTS, Result, Store};

pub const DESCRIPTION: &str = "seenit";
const STORES: [(&str, Store); 4] =
    [("module", Store::Module), ("set", Store::Set), ("bitmap", Store::Bitmap), ("bf", Store::Bf)];

/// A set, and the keys that hold it.
#[derive(Clone, Debug)]
pub struct Shape {
    pub layout: Layout,
    pub keys: Vec<String>,
}

impl Shape {
    pub fn new(name: &str, layout: Layout) -> Self {
        let keys =
            if layout.parts == 1 { vec![name.into()] } else { part_names(name, layout.parts) };
        Self { layout, keys }
    }

    /// A part's error, as it bears on the whole set.
    pub fn explain(&self, part: usize, error: Error) -> Error {
        let full = |capacity| seenit::Error::Full { capacity }.to_string();
        match (error, self.layout.part_capacity().zip(self.layout.capacity)) {
            // The module and `BF.*` both say this of a missing key.
            (Error::Refused { detail, .. }, _) if detail == "not found" => {
                Error::Incomplete { key: self.keys[part].clone() }
            }
            (Error::Refused { code, detail }, Some((share, whole))) if detail == full(share) => {
                Error::Refused { code, detail: full(whole) }
            }
            (other, _) => other,
        }
    }

    /// As `version=1 store=module parts=6 rate=0.01 capacity=1000 window=86400`.
    pub fn description(&self) -> String {
        let Layout { store, rate, capacity, window, parts } = self.layout;
        let store = STORES.iter().find(|known| known.1 == store).map_or("", |known| known.0);
        let rest = [
            rate.map(|rate| format!(" rate={rate}")),
            capacity.map(|keys| format!(" capacity={keys}")),
            window.map(|span| format!(" window={}", span.as_secs_f64())),
        ];
        format!(
            "version=1 store={store} parts={parts}{}",
            String::from_iter(rest.into_iter().flatten())
        )
    }

    /// Writes the whole manifest.
    pub fn publication(&self, name: &str) -> Cmd {
        let mut command = cmd("HSET");
        command.arg(name).arg((DESCRIPTION, self.description())).arg(("parts", self.keys.len()));
        self.keys.iter().enumerate().for_each(|field| _ = command.arg(field));
        command
    }

    /// Reads a manifest's fields, and says whether its parts have all been made.
    pub fn read(name: &str, fields: &HashMap<String, String>) -> Result<(Self, bool)> {
        let layout = fields.get(DESCRIPTION).and_then(|description| parse(description));
        let unreadable =
            || Error::unsuited("its list of parts is damaged, or from a later version");
        let layout = layout.ok_or_else(unreadable)?;
        if !fields.contains_key("parts") {
            return Ok((Self::new(name, layout), false));
        }
        let keys = (0..layout.parts).map(|part| fields.get(&part.to_string()).cloned());
        Ok((Self { layout, keys: keys.collect::<Option<_>>().ok_or_else(unreadable)? }, true))
    }
}

fn parse(description: &str) -> Option<Layout> {
    let mut layout = Layout::single(Store::Set);
    for pair in description.strip_prefix("version=1 ")?.split(' ') {
        match pair.split_once('=')? {
            ("store", name) => layout.store = STORES.iter().find(|known| known.0 == name)?.1,
            ("parts", count) => layout.parts = count.parse().ok()?,
            ("rate", rate) => layout.rate = Some(rate.parse().ok()?),
            ("capacity", keys) => layout.capacity = Some(keys.parse().ok()?),
            ("window", seconds) => {
                layout.window = Some(Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?)
            }
            _ => return None,
        }
    }
    (2..=MOST_PARTS).contains(&layout.parts).then_some(layout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_of_the_description_is_read_and_written() {
        let text = "version=1 store=module parts=6 rate=0.01 capacity=1000 window=1.5";
        let layout = parse(text).unwrap();
        assert_eq!((layout.parts, layout.window), (6, Some(Duration::from_millis(1500))));
        assert_eq!(Shape::new("a", layout).description(), text);
        assert_eq!(parse(&text.replace("version=1", "version=2")), None);
        assert_eq!(parse("version=1 store=set parts=0"), None);
    }
}
