//! What a set is made with, and keeps for life.

use std::time::Duration;

use seenit::{FilterSpec, KeyRules};

use crate::Access;
use crate::window::GENERATIONS;

/// A growing filter's first layer. A smaller one would add layers to ask, and a larger one bytes
/// to every small set.
const FIRST_CAPACITY: u64 = 1 << 16;

/// A set's kind and key rules. The default is an exact set that never forgets.
///
/// Given for a set that exists, whatever is left at its default is taken from the set, and
/// anything else must agree with it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    /// Makes it a Bloom filter, with false positives at this rate.
    pub rate: Option<f64>,
    /// Makes the filter a fixed one, for this many keys.
    pub capacity: Option<u64>,
    /// A key is forgotten between 1 and 1.25 of these after it was new.
    pub window: Option<Duration>,
    /// Which spellings count as one key.
    pub rules: KeyRules,
    /// The command takes lines byte for byte.
    pub raw: bool,
}

impl Settings {
    /// `exact`, `bloom`, `exact-window` or `bloom-window`.
    pub fn kind(&self) -> &'static str {
        match (self.rate, self.window) {
            (None, None) => "exact",
            (None, Some(_)) => "exact-window",
            (Some(_), None) => "bloom",
            (Some(_), Some(_)) => "bloom-window",
        }
    }

    /// Of a filter, or of each generation of one with a window, whose rates add up.
    pub(crate) fn filter_spec(&self) -> Option<FilterSpec> {
        let rate = self.rate? / self.window.map_or(1.0, |_| GENERATIONS as f64);
        let growing = FilterSpec { capacity: FIRST_CAPACITY, ..FilterSpec::growing(rate) };
        Some(self.capacity.map_or(growing, |keys| FilterSpec::fixed(keys, rate)))
    }

    /// Each setting as the flag that asks for it, if it is set.
    fn flags(&self) -> [(&'static str, Option<String>); 6] {
        let switch = |on: bool| on.then(String::new);
        [
            ("--approx", self.rate.map(|rate| format!(" {rate}"))),
            ("--capacity", self.capacity.map(|keys| format!(" {keys}"))),
            ("--window", self.window.map(|span| format!(" {}", humantime::format_duration(span)))),
            ("-i", switch(self.rules.ignore_case)),
            ("--normalize", switch(self.rules.normalize)),
            ("--raw", switch(self.raw)),
        ]
    }

    /// Says how `asked` contradicts a set that has these settings, if it does.
    pub fn contradiction(&self, asked: &Settings) -> Option<String> {
        self.flags().into_iter().zip(asked.flags()).find_map(|((flag, made), (_, asked))| {
            let asked = asked.filter(|asked| Some(asked) != made.as_ref())?;
            let made = made.map_or("without it".into(), |made| format!("with {flag}{made}"));
            Some(format!("{flag}{asked} contradicts the set, which was made {made}"))
        })
    }

    /// The settings that a set made with these has, once it is opened with those `asked` for.
    ///
    /// # Errors
    ///
    /// The reason, if it can't be opened so.
    pub fn for_access(&self, access: Access, asked: &Settings) -> Result<Settings, String> {
        let settings = self.overridden_by(asked);
        let objection = match (access, self.contradiction(asked)) {
            (Access::Rebuild { force: false }, Some(why)) => {
                Some(format!("{why}; add --force to rebuild it that way"))
            }
            (Access::Remove, None) if self.rate.is_some() => Some(
                "a Bloom filter can't forget a key, since keys share its bits; rebuild it from \
                 the keys that stay, or use an exact set"
                    .into(),
            ),
            (Access::Rebuild { .. }, _) | (_, None) => settings.flaw().map(String::from),
            (_, why) => why,
        };
        objection.map_or(Ok(settings), Err)
    }

    /// These settings, with whatever `asked` sets.
    pub(crate) fn overridden_by(&self, asked: &Settings) -> Settings {
        Settings {
            rate: asked.rate.or(self.rate),
            capacity: asked.capacity.or(self.capacity),
            window: asked.window.or(self.window),
            rules: KeyRules {
                ignore_case: self.rules.ignore_case || asked.rules.ignore_case,
                normalize: self.rules.normalize || asked.rules.normalize,
            },
            raw: self.raw || asked.raw,
        }
    }

    /// Why no set can have these settings, if so.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        if self.rate.is_some_and(|rate| !(rate > 0.0 && rate < 1.0)) {
            Some("the false-positive rate must be above 0 and below 1")
        } else if self.capacity.is_some_and(|keys| keys == 0 || self.rate.is_none()) {
            Some("a capacity must be at least 1, and needs --approx")
        } else if self.window.is_some_and(|span| !(4..1 << 64).contains(&span.as_nanos())) {
            Some("a window must be from 4 ns to 584 years long")
        } else {
            None
        }
    }

    /// The stored form. A zero stands for a setting that is absent.
    pub(crate) fn to_words(self) -> [u64; 4] {
        let Settings { rate, capacity, window, rules, raw } = self;
        [
            u64::from(rules.ignore_case) | u64::from(rules.normalize) << 1 | u64::from(raw) << 2,
            rate.map_or(0, f64::to_bits),
            capacity.unwrap_or(0),
            window.map_or(0, |span| span.as_nanos() as u64),
        ]
    }

    pub(crate) fn from_words([bits, rate, capacity, window]: [u64; 4]) -> Option<Settings> {
        let given = |word: u64| (word != 0).then_some(word);
        let settings = Settings {
            rate: given(rate).map(f64::from_bits),
            capacity: given(capacity),
            window: given(window).map(Duration::from_nanos),
            rules: KeyRules { ignore_case: bits & 1 != 0, normalize: bits & 2 != 0 },
            raw: bits & 4 != 0,
        };
        (bits < 8 && settings.flaw().is_none()).then_some(settings)
    }
}
