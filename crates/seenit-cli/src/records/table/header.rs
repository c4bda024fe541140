//! Finds a table's separator and header in its first rows.

use std::cmp::Reverse;
use std::ops::Range;

use seenit::cpu::Cpu;
use seenit::{KeyRules, append_key_part};

use super::{Dialect, Header, Marks, Progress, Table, UNCLOSED, value};
use crate::flags::RecordFlags;
use crate::records::format::{Opening, Shape};
use crate::records::notes::is_digits;
use crate::records::{Fault, json, without_mark};

/// Of two that fit equally well the later is taken, as it is the rarer within cells.
const SEPARATORS: [u8; 4] = [b',', b'|', b';', b'\t'];
/// The header is looked for in this many rows that aren't blank, and in this many bytes.
const MOST_ROWS: usize = 50;
const MOST_BYTES: usize = 1 << 20;
/// A message lists no more columns than this.
const MOST_LISTED: usize = 40;

/// The first rows, as one separator cuts them.
struct Sample<'a> {
    text: &'a [u8],
    dialect: Dialect,
    marks: Marks,
    unclosed: Option<usize>,
    /// Only those with some text.
    rows: Vec<Row>,
}

struct Row {
    span: Range<usize>,
    width: usize,
    /// The width without the empty cells at the end.
    extent: usize,
    /// How many cells have a text that the cell before doesn't.
    variety: usize,
    after_gap: bool,
}

impl<'a> Sample<'a> {
    fn new(text: &'a [u8], dialect: Dialect, ended: bool) -> Self {
        let len =
            if ended { text.len() } else { dialect.whole_rows(text, &mut Progress::default()) };
        let (text, mut marks) = (&text[..len], Marks::default());
        let unclosed = marks.find(Cpu::best(), dialect, text);
        let mut sample = Self { text, dialect, marks, unclosed, rows: Vec::new() };
        let (mut rows, mut after_gap) = (Vec::new(), false);
        for span in sample.marks.rows().take_while(|span| unclosed.is_none_or(|at| span.end <= at))
        {
            let mut row = Row { span: span.clone(), width: 0, extent: 0, variety: 0, after_gap };
            let mut before = Vec::new();
            for cell in sample.cells(&span) {
                row.width += 1;
                if !cell.is_empty() {
                    row.extent = row.width;
                    row.variety += usize::from(cell != before);
                }
                before = cell;
            }
            after_gap = row.extent == 0;
            rows.extend((!after_gap).then_some(row));
            if rows.len() == MOST_ROWS {
                break;
            }
        }
        sample.rows = rows;
        sample
    }

    fn cells(&self, span: &Range<usize>) -> impl Iterator<Item = Vec<u8>> {
        let ended_by_nul = self.dialect.row_end == 0 && self.text[span.end - 1] == 0;
        let cells = self.marks.cells(span.start..span.end - usize::from(ended_by_nul));
        cells.map(|cell| value(&self.text[cell], false, &mut Vec::new()).to_vec())
    }

    /// The commonest measure among the rows, and how many have it.
    fn usual(&self, measure: impl Fn(&Row) -> Option<usize>) -> (usize, usize) {
        let measures = || self.rows.iter().filter_map(&measure);
        let counted =
            measures().map(|this| (measures().filter(|&other| other == this).count(), this));
        counted.max().unwrap_or_default()
    }

    fn written(&self, at: usize) -> &[u8] {
        self.text[self.rows[at].span.clone()].trim_ascii()
    }

    /// Whether a row is a comment or opens a code fence. `#id,name` is a header.
    fn is_remark(&self, at: usize) -> bool {
        let written = self.written(at);
        self.rows[at].extent == 1 && (written.starts_with(b"# ") || written.starts_with(b"```"))
    }

    /// The header's row, judged by shape alone: the first that is as long as most and half full,
    /// unless the one right above says too much for a title.
    fn likely_header(&self) -> usize {
        let (_, usual) = self.usual(|row| Some(row.extent));
        let half_full = |at: usize| 2 * self.rows[at].variety >= usual && !self.is_remark(at);
        let long =
            |&at: &usize| self.rows[at].extent >= usual && self.rows[at].variety >= usual.min(2);
        let mut at = (0..self.rows.len()).filter(long).find(|&at| half_full(at)).unwrap_or(0);
        while at > 0 && !self.rows[at].after_gap && half_full(at - 1) {
            // One word is a title, unless it heads values such as `Smith, John` or `1,5`.
            let written = self.written(at);
            let is_value =
                written.windows(2).any(|pair| pair == b", ") || written[0].is_ascii_digit();
            if self.rows[at - 1].variety == 1 && self.rows[at].extent > 1 && !is_value {
                break;
            }
            at -= 1;
        }
        at
    }

    /// How well a row that has the wanted names would do as the header. It won't do at all under a
    /// row with as much to say, for then it is a record that happens to hold those words.
    fn merit(&self, at: usize) -> Option<impl Ord + use<>> {
        let (row, below) = (&self.rows[at], &self.rows[at + 1..]);
        let gap = self.rows[..=at].iter().rposition(|row| row.after_gap).unwrap_or(0);
        let is_title = |above: usize| match self.rows[above].variety {
            1 if row.width == 1 => self.is_remark(above) || self.written(above).contains(&b' '),
            variety => variety < row.variety,
        };
        if !(gap..at).all(is_title) {
            return None;
        }
        let alike = below.iter().filter(|other| other.width == row.width).count();
        let joined = below.first().is_none_or(|next| !next.after_gap);
        Some((row.width == 1 || 2 * alike >= below.len(), row.width, joined, Reverse(at)))
    }

    /// The columns of a row that are called `name`: exactly, or else loosely.
    fn called(&self, at: usize, name: &str) -> Vec<usize> {
        let matching = |spell: fn(&[u8]) -> Vec<u8>| {
            let wanted = spell(name.trim().as_bytes());
            let cells = self.cells(&self.rows[at].span).enumerate();
            cells
                .filter(|(_, cell)| spell(cell) == wanted)
                .map(|(column, _)| column)
                .take(2)
                .collect()
        };
        let exact: Vec<usize> = matching(<[u8]>::to_vec);
        if exact.is_empty() { matching(loosely) } else { exact }
    }

    fn listed(&self, at: usize) -> String {
        let row = &self.rows[at];
        let name = |cell: Vec<u8>| String::from_utf8_lossy(&cell).chars().take(60).collect();
        let mut names: Vec<String> = self.cells(&row.span).take(MOST_LISTED).map(name).collect();
        if row.width > MOST_LISTED {
            names.push(format!("and {} more", row.width - MOST_LISTED));
        }
        names.join(", ")
    }

    /// The column that `-k` means, in the header at row `at`.
    fn column(&self, at: usize, key: &str) -> Result<usize, String> {
        let row = &self.rows[at];
        if let Some(column) = position(key).filter(|&column| column < row.width) {
            return Ok(column);
        }
        let written = &self.text[row.span.start..row.span.end - 1];
        let advice = match self.called(at, key)[..] {
            [column] => return Ok(column),
            [first, second] => {
                let (first, second) = (first + 1, second + 1);
                return Err(format!(
                    "columns {first} and {second} are both {key:?}; give -k a number"
                ));
            }
            _ if str::from_utf8(written).is_err() || written.contains(&0) => {
                "; the header is not UTF-8, so name its encoding, as in --encoding gb18030"
            }
            _ => "",
        };
        Err(format!("there is no column {key:?}; the columns are: {}{advice}", self.listed(at)))
    }

    fn header(&self, at: usize, keys: &[String], columns: &[usize]) -> Header {
        let row = &self.rows[at];
        let mut names = Vec::new();
        for cell in self.cells(&row.span).take(row.extent) {
            append_key_part(&loosely(&cell), &mut names);
            names.push(b'\t');
        }
        let by_name = !keys.is_empty()
            && keys.iter().all(|key| position(key).is_none_or(|at| at >= row.width));
        let first_key = self.cells(&row.span).nth(columns.first().copied().unwrap_or(0));
        let written = self.text[row.span.clone()].trim_ascii();
        Header {
            row: written.strip_suffix(b"\0").unwrap_or(written).to_vec(),
            width: row.width,
            names,
            listed: self.listed(at),
            by_name,
            guessed: !by_name && !(0..at).all(|above| self.is_remark(above)),
            numeric: !by_name && first_key.is_some_and(|name| is_digits(&name)),
        }
    }
}

/// A name without its case, its invisible marks and what stands between its words.
fn loosely(name: &[u8]) -> Vec<u8> {
    let mut loose = Vec::new();
    let spelled = KeyRules { ignore_case: true, normalize: true }.append(name, &mut loose);
    loose.retain(|byte| !matches!(byte, b' ' | b'_' | b'-'));
    if spelled.is_ok() && !loose.is_empty() { loose } else { name.to_vec() }
}

/// The column, from 0, that a number stands for.
fn position(key: &str) -> Option<usize> {
    key.parse::<usize>().ok()?.checked_sub(1)
}

/// Whether the first line ends with CR alone, as on the old Macintosh.
fn ends_with_cr(text: &[u8]) -> bool {
    let rest = &text[memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())..];
    let next = rest.iter().find(|&&byte| byte != b'\r');
    rest.starts_with(b"\r") && next.is_none_or(|next| *next != b'\n' && !SEPARATORS.contains(next))
}

/// The separator of a first line such as `sep=;`, which Excel heeds, and that line's length.
fn declared_separator(text: &[u8]) -> Option<(u8, usize)> {
    let (&separator, rest) = match text {
        [b'"', b's', b'e', b'p', b'=', separator, b'"', rest @ ..]
        | [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, rest @ ..] => (separator, rest),
        _ => return None,
    };
    let end = memchr::memchr2(b'\n', b'\r', rest)?;
    let len = text.len() - rest.len() + end + 1 + usize::from(rest[end..].starts_with(b"\r\n"));
    let alone = rest[..end].iter().all(|&byte| byte == separator || byte == b' ');
    (alone && separator.is_ascii() && separator != b'"').then_some((separator, len))
}

/// Works out a table from its `start`, or gives `None` to see more of it.
pub fn recognise(flags: &RecordFlags, start: &[u8], ended: bool) -> Result<Option<Opening>, Fault> {
    let text = without_mark(start);
    let (declared, declaration) = declared_separator(text).unzip();
    let row_end = match flags.zero_terminated {
        true => 0,
        false if ends_with_cr(text) => b'\r',
        false => b'\n',
    };
    let text = &text[declaration.unwrap_or(0)..];
    let skipped = start.len() - text.len();
    let given = flags.delimiter.or(declared);
    let sample =
        |&separator| Sample::new(text, Dialect { separator: Some(separator), row_end }, ended);
    let samples: Vec<_> =
        given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref).iter().map(sample).collect();
    let most_regular = samples.iter().max_by_key(|sample| {
        let (rows, width) = sample.usual(|row| Some(row.width).filter(|&width| width > 1));
        (rows, width, rows == 0 && sample.dialect.separator == Some(b','))
    });
    let most_regular = most_regular.expect("there is a separator to try");

    let names: Vec<_> = flags.keys.iter().filter(|key| position(key).is_none()).collect();
    let rows = samples.iter().flat_map(|sample| (0..sample.rows.len()).map(move |at| (sample, at)));
    let named = rows
        .filter(|_| !names.is_empty())
        .filter_map(|(sample, at)| Some((sample.merit(at)?, sample, at)))
        .filter(|(_, sample, at)| names.iter().all(|name| !sample.called(*at, name).is_empty()))
        .max_by(|a, b| a.0.cmp(&b.0))
        .map(|(_, sample, at)| (sample, at));

    // One row under the header confirms it. A live stream may not have more for a long time.
    let enough = match named {
        Some((sample, at)) => at + 1 < sample.rows.len(),
        None if flags.no_header => !most_regular.rows.is_empty(),
        None => most_regular.rows.len() >= if names.is_empty() { 2 } else { MOST_ROWS },
    };
    if !(enough || ended || start.len() >= MOST_BYTES || most_regular.unclosed.is_some()) {
        return Ok(None);
    }
    let (sample, at) = named.unwrap_or((most_regular, most_regular.likely_header()));
    let line_of = |offset: usize| sample.dialect.lines(&start[..skipped + offset]);
    match (named, text.trim_ascii_start()) {
        (None, [b'[', rest @ ..]) if is_json(rest) => return Err(Fault::of_file(json::ARRAY)),
        (None, [b'{', rest @ ..]) if is_json(rest) && !flags.no_header => {
            return Err(Fault::of_file("this looks like JSON Lines; add --format jsonl"));
        }
        _ => {}
    }

    if ended && sample.rows.is_empty() && sample.unclosed.is_none() {
        return Ok(Some(Opening { heading_bytes: start.len(), ..Shape::Lines.into() }));
    }

    let mut table =
        Table { dialect: sample.dialect, columns: Vec::new(), raw: flags.raw, header: None };
    let mut heading_bytes = skipped;
    if flags.no_header {
        let widest = sample.rows.iter().map(|row| row.width).max().unwrap_or(usize::MAX);
        for key in &flags.keys {
            let column = position(key).filter(|&column| column < widest);
            let cause =
                || format!("there is no column {key:?}; with --no-header they are 1 to {widest}");
            table.columns.push(column.ok_or_else(|| Fault::of_file(cause()))?);
        }
    } else if let Some(row) = sample.rows.get(at) {
        for key in &flags.keys {
            table.columns.push(sample.column(at, key).map_err(Fault::of_file)?);
        }
        // A lone column's cells need no quotes around commas, so none may be cut at one.
        let lone = !flags.keys.is_empty() || sample.rows.iter().all(|row| row.width == 1);
        if row.width == 1 && lone && given.is_none() {
            table.dialect.separator = None;
            table.columns.resize(table.columns.len().max(1), 0);
        }
        table.header = Some(sample.header(at, &flags.keys, &table.columns));
        heading_bytes += row.span.end;
    } else if let Some(quote) = sample.unclosed {
        return Err(Fault { line: Some(line_of(quote)), cause: UNCLOSED.into() });
    } else {
        return Err(Fault::of_file("no header ends within the first MiB; is a quote left open?"));
    }
    let heading_lines = line_of(heading_bytes - skipped);
    Ok(Some(Opening { shape: Shape::Table(table), heading_bytes, heading_lines }))
}

/// Whether what follows a first bracket or brace goes on as JSON would, not as a column's name.
fn is_json(rest: &[u8]) -> bool {
    matches!(rest.trim_ascii_start().first(), Some(b'{' | b'"' | b'[' | b']' | b'0'..=b'9'))
}
