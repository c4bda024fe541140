//! The kinds of key, and the order in which each arrives.

use crate::shuffle::mix;

/// What each line holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Integers below 2^32.
    Ids,
    /// 11-digit numbers from 13e9 up to 20e9.
    Phones,
    /// 18 digits: a day of 2026, then 10 random digits.
    Orders,
    /// URLs of about 64 bytes.
    Urls,
    /// E-mail addresses of about 24 bytes.
    Emails,
    /// Consecutive ids, rising.
    Ascending,
    /// Consecutive ids, falling.
    Descending,
    /// Ids below 2^32, padded with zeros to 12 digits.
    Padded,
    /// A millisecond, a worker and a sequence number in 63 bits, in order of time.
    Snowflake,
    /// 20-digit numbers, most of which are over 2^64.
    Digits20,
    /// Random UUIDs.
    Uuids,
    /// Lines of about 1 KB.
    Long,
    /// Search terms, the nth most frequent of which has a share in proportion to 1/n.
    Zipf,
    /// Ids and e-mail addresses, half and half.
    Mixed,
    /// Names with capitals, of which a third aren't ASCII.
    Titles,
}

/// How the keys of an input follow each other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Shuffled,
    /// By index, with each repeat a little after its key.
    InTurn,
    /// Shuffled and skewed. Some of the distinct keys never come.
    Zipf,
}

const SERIALS_A_DAY: u64 = 10_000_000_000;

/// The days of 2026, written as 20260101 and so on.
const DATES: [u64; 365] = {
    let months = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (mut dates, mut index, mut month, mut day) = ([0; 365], 0, 0, 1);
    while index < dates.len() {
        dates[index] = 20_260_100 + 100 * month as u64 + day;
        (month, day) = if day == months[month] { (month + 1, 1) } else { (month, day + 1) };
        index += 1;
    }
    dates
};

impl Kind {
    /// How many keys of this kind exist.
    pub fn universe(self) -> u64 {
        match self {
            Kind::Ids | Kind::Ascending | Kind::Descending | Kind::Padded | Kind::Mixed => 1 << 32,
            Kind::Phones => 7_000_000_000,
            Kind::Orders => DATES.len() as u64 * SERIALS_A_DAY,
            Kind::Emails | Kind::Zipf | Kind::Titles => 1 << 30,
            Kind::Urls | Kind::Snowflake | Kind::Digits20 | Kind::Uuids | Kind::Long => 1 << 40,
        }
    }

    /// Whether every key is a plain decimal of 64 bits.
    pub fn is_integer(self) -> bool {
        use Kind::*;
        matches!(self, Ids | Phones | Orders | Ascending | Descending | Snowflake)
    }

    pub(crate) fn order(self) -> Order {
        match self {
            Kind::Ascending | Kind::Descending | Kind::Snowflake => Order::InTurn,
            Kind::Zipf => Order::Zipf,
            _ => Order::Shuffled,
        }
    }

    /// Appends key number `index`. Different indexes give different keys.
    #[inline]
    pub(crate) fn push_key(self, index: u64, text: &mut Vec<u8>) {
        match self {
            Kind::Ids => push_number(index, text),
            Kind::Phones => push_number(13_000_000_000 + index, text),
            Kind::Orders => {
                let date = DATES[(index / SERIALS_A_DAY) as usize];
                push_number(date * SERIALS_A_DAY + index % SERIALS_A_DAY, text);
            }
            Kind::Ascending => push_number(1 + index, text),
            Kind::Descending => push_number(self.universe() - index, text),
            Kind::Snowflake => {
                // 24 ids a millisecond, three from each of 8 workers.
                let (millisecond, worker) = (480_000_000_000 + index / 24, index % 8 * 37);
                push_number(millisecond << 22 | worker << 12 | (index % 24 / 8), text);
            }
            _ => self.push_text(index, text),
        }
    }

    fn push_text(self, index: u64, text: &mut Vec<u8>) {
        let noise = mix(index);
        match self {
            Kind::Mixed if noise.is_multiple_of(2) => push_number(index, text),
            Kind::Emails | Kind::Mixed => {
                text.extend_from_slice(b"id");
                push_number(index, text);
                text.extend_from_slice(b"@example.com");
            }
            Kind::Padded => push_padded(index, 12, text),
            Kind::Digits20 => {
                push_number(1_000_000 + noise % 9_000_000, text);
                push_padded(index, 13, text);
            }
            Kind::Uuids => {
                let bits = u128::from(noise) << 64 | u128::from(mix(noise));
                for digit in 0..32 {
                    text.extend(matches!(digit, 8 | 12 | 16 | 20).then_some(b'-'));
                    text.push(b"0123456789abcdef"[(bits >> (4 * digit)) as usize % 16]);
                }
            }
            Kind::Long => {
                let end = text.len() + 900 + noise as usize % 200;
                for part in 0.. {
                    text.extend_from_slice(b"field=");
                    push_number(mix(noise ^ part), text);
                    text.push(b';');
                    if text.len() >= end {
                        break;
                    }
                }
                push_number(index, text);
            }
            Kind::Zipf => {
                let start = ["how to ", "buy ", "weather in ", "news "][noise as usize % 4];
                text.extend_from_slice(start.as_bytes());
                push_number(index, text);
            }
            Kind::Titles => {
                let titles = [
                    "The Long Road",
                    "Field Notes on Rivers",
                    "A Short History of Salt",
                    "Winter Garden",
                    "Éléments de Géométrie",
                    "Война и мир",
                ];
                text.extend_from_slice(titles[noise as usize % 6].as_bytes());
                text.extend_from_slice(b", Part ");
                push_number(index, text);
            }
            _ => {
                let section = ["news", "products", "wiki", "forum/thread"][noise as usize % 4];
                text.extend_from_slice(b"https://www.site");
                push_number((noise >> 8) % 5_000, text);
                text.extend_from_slice(b".example.com/");
                text.extend_from_slice(section.as_bytes());
                text.push(b'/');
                push_number(index, text);
                text.extend_from_slice(b"?ref=");
                push_number((noise >> 32) % 100_000, text);
            }
        }
    }
}

#[inline]
fn push_number(number: u64, text: &mut Vec<u8>) {
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn push_padded(number: u64, digits: u32, text: &mut Vec<u8>) {
    text.extend((number.max(1).ilog10() + 1..digits).map(|_| b'0'));
    push_number(number, text);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_in_their_ranges() {
        let mut text = Vec::new();
        for kind in [Kind::Ids, Kind::Phones, Kind::Orders, Kind::Padded] {
            for index in [0, kind.universe() - 1] {
                kind.push_key(index, &mut text);
                text.push(b' ');
            }
        }
        let ends = "0 4294967295 13000000000 19999999999 202601010000000000 202612319999999999 \
            000000000000 004294967295 ";
        assert_eq!(text, ends.as_bytes());
    }
}
