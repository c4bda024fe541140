//! Wraps keys in the other cells of an export or an event.

use std::io::Write;

use crate::shuffle::mix;

/// How each key is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Layout {
    /// Alone on its line.
    Lines,
    /// The same, with CR LF after it.
    Crlf,
    /// In the column `key` of a row of about 60 bytes.
    Csv,
    /// The same, with every cell in quotes.
    Quoted,
    /// In the field `key` of a JSON object.
    Jsonl,
}

const CITIES: [&str; 5] = ["Lagos", "Sao Paulo", "上海市", "Zürich", "San Francisco"];
const STATES: [&str; 3] = ["paid", "shipped", "returned"];

impl Layout {
    /// Whether the key is one field of several.
    pub fn has_fields(self) -> bool {
        !matches!(self, Layout::Lines | Layout::Crlf)
    }

    pub(crate) fn header(self) -> &'static str {
        match self {
            Layout::Csv => "date,user,key,city,amount,state\n",
            Layout::Quoted => "\"date\",\"user\",\"key\",\"city\",\"amount\",\"state\"\n",
            Layout::Lines | Layout::Crlf | Layout::Jsonl => "",
        }
    }

    /// Appends the record of key number `index`. The other cells follow from the key, so a peer
    /// that keeps any one record of each key can be checked.
    pub(crate) fn push_record(self, index: u64, key: &[u8], text: &mut Vec<u8>) {
        if self == Layout::Crlf {
            return text.extend(key.iter().chain(b"\r\n"));
        }
        let noise = mix(index);
        let key = String::from_utf8_lossy(key);
        let date = format!("2026-{:02}-{:02}", 1 + noise % 12, 1 + (noise >> 8) % 28);
        let user = format!("u{:x}", noise >> (28 + noise % 13));
        let (city, state) =
            (CITIES[(noise >> 16) as usize % 5], STATES[(noise >> 20) as usize % 3]);
        let amount = (noise >> 24) % 200_000;
        let written = match self {
            Layout::Lines | Layout::Crlf => writeln!(text, "{key}"),
            Layout::Csv => writeln!(text, "{date},{user},{key},{city},{amount},{state}"),
            Layout::Quoted => {
                writeln!(text, r#""{date}","{user}","{key}","{city}","{amount}","{state}""#)
            }
            Layout::Jsonl => writeln!(
                text,
                r#"{{"date":"{date}","user":"{user}","key":"{key}","city":"{city}","amount":{amount},"state":"{state}"}}"#
            ),
        };
        written.expect("writing to a vector can't fail");
    }
}
