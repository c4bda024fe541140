//! Finds the records and keys of one chunk, whatever its input's shape.

use seenit::cpu::Cpu;

use super::keys::{KeyMaker, Refusal, not_utf8};
use super::notes::Sign;
use super::table::{Table, UNCLOSED};
use super::{Content, Fault, Format, MOST_RECORD_BYTES, Records, Shape, lines};

/// Where a chunk's good records end, and why.
type Stop = Option<(usize, Refusal)>;

/// The first byte that isn't UTF-8, if something needs them all to be.
fn first_foreign_byte(text: &[u8], needed_by: Option<&str>) -> Stop {
    let needed_by = needed_by?;
    let error = simdutf8::compat::from_utf8(text).err()?;
    Some((error.valid_up_to(), not_utf8(needed_by)))
}

impl Records {
    /// Finds the records and their keys, up to the first key that is longer than the set takes.
    pub fn split(&mut self, longest_key: usize) {
        self.keys.clear_keys();
        for list in [&mut self.spans, &mut self.key_ranges, &mut self.found.keyless] {
            list.clear();
        }
        self.signs = Default::default();
        let origin = self.origin.clone().expect("the chunk has been read");
        let format = &origin.format;
        match &origin.shape {
            Shape::Table(table) if self.content != Content::Records => {
                if let Some(doubt) = table.header_doubt() {
                    self.signs.see(doubt, 1, self.lines as usize - 1);
                }
            }
            _ if self.content != Content::Records => {}
            Shape::Lines if format.spelling.is_plain() => {
                format.lines.split(self);
                self.note_inner_crs();
            }
            Shape::Lines | Shape::Json(_) => self.split_lines(format, &origin.shape),
            Shape::Table(table) => self.split_table(format, table),
        }
        if self.keys.bytes.len() > longest_key
            && let Some(row) = self.key_ranges.iter().position(|key| key.len() > longest_key)
        {
            let start = self.spans[row].start;
            let line = self.line_of_key(row);
            let cause =
                format!("the key is longer than the {} MiB that the set takes", longest_key >> 20);
            self.fault = Some(Fault { line: Some(line), cause });
            self.spans.truncate(row);
            self.key_ranges.truncate(row);
            self.found.keyless.retain(|span| span.start < start);
        }
        self.keys.extend_from_ranges(self.key_ranges.iter().cloned());
        if self.early && !self.keys.bytes[..self.len].is_ascii() {
            self.signs.check_encoding(self.keys.iter());
        }
    }

    fn note_inner_crs(&mut self) {
        if self.inner_cr {
            let lines = self.keys.bytes[..self.len].split(|&byte| byte == b'\n').enumerate();
            for (number, _) in lines.filter(|(_, line)| lines::has_lone_cr(line)) {
                self.signs.see(Sign::InnerCr, 1, number);
            }
        }
    }

    /// For lines whose key is not simply the line.
    fn split_lines(&mut self, format: &Format, shape: &Shape) {
        let fields = if let Shape::Json(fields) = shape { Some(fields) } else { None };
        let raw = format.flags.raw;
        format.lines_of(shape).split(self);
        let text = &self.keys.bytes[..self.len];
        let searched = format.spelling.pattern.is_some();
        let needs_utf8 = fields.map(|_| "JSON").or(searched.then_some("--pattern"));
        let stop = first_foreign_byte(text, needs_utf8);
        let limit = stop.as_ref().map_or(text.len(), |(at, _)| *at);

        let trim: fn(&[u8]) -> &[u8] = match fields {
            None if !raw => |line| &line[lines::trimmed(line)],
            _ => |value| value,
        };
        let mut keys = KeyMaker::new(text, &format.spelling, trim, &mut self.found);
        let refused = Cpu::best().run(
            #[inline(always)]
            |cpu| {
                for (span, range) in self.spans.iter().zip(&self.key_ranges) {
                    let [record, line] = [span, range].map(|at| at.start as usize..at.end as usize);
                    let added = match fields {
                        _ if record.end > limit => break,
                        Some(fields) => fields.add(
                            cpu,
                            record,
                            line,
                            &mut self.json,
                            &mut self.signs,
                            &mut keys,
                        ),
                        // Only a raw line can be empty, and it is a key like any other.
                        None if line.is_empty() && !searched => {
                            keys.push_even_if_empty(record, 0..0);
                            Ok(())
                        }
                        None => keys.add(record, &text[line]),
                    };
                    if let Err(refusal) = added {
                        return Some((span.start as usize, refusal));
                    }
                }
                None
            },
        );
        let ends = std::mem::take(&mut self.line_ends);
        self.take_found(refused.or(stop), |_, offset| {
            ends.partition_point(|&end| end as usize <= offset) as u64
        });
        self.line_ends = ends;
    }

    fn split_table(&mut self, format: &Format, table: &Table) {
        let (text, marks) = (&self.keys.bytes[..self.len], &mut self.table.marks);
        let unclosed = marks.find(Cpu::best(), table.dialect, text);
        self.lines = marks.lines;
        // Only a chunk's first row can have grown past one read.
        let too_long = marks.rows().next().filter(|row| {
            row.end - 1 - usize::from(text[..row.end].ends_with(b"\r\n")) > MOST_RECORD_BYTES
        });
        let searched = format.spelling.pattern.is_some();
        // From 0x40 up, a byte can be the second of a GBK, Big5 or Shift JIS character.
        let risky = table.dialect.separator.filter(|&separator| separator >= 0x40);
        let risky = risky.map(|separator| format!("the separator {}", char::from(separator)));
        let stops = [
            unclosed.map(|at| (at, UNCLOSED.into())),
            too_long.map(|_| (0, Records::too_long().into())),
            first_foreign_byte(text, risky.as_deref().or(searched.then_some("--pattern"))),
        ];
        let stop = stops.into_iter().flatten().min_by_key(|(at, _)| *at);
        let limit = stop.as_ref().map_or(text.len(), |(at, _)| *at);

        let trim: fn(&[u8]) -> &[u8] =
            if format.flags.raw { |cell| cell } else { <[u8]>::trim_ascii };
        let mut keys = KeyMaker::new(text, &format.spelling, trim, &mut self.found);
        let added =
            table.add_rows(text, limit, searched, &mut self.table, &mut self.signs, &mut keys);
        if let Some(last) = self.found.spans.last()
            && table.is_footer(&text[last.start as usize..last.end as usize])
        {
            self.signs.see(Sign::Footer, 1, last.start as usize);
        }
        self.take_found(added.err().or(stop), |text, offset| table.dialect.lines(&text[..offset]));
    }

    /// Makes what a [`KeyMaker`] found the chunk's records.
    fn take_found(&mut self, stop: Stop, line_of: impl Fn(&[u8], usize) -> u64) {
        let (found, bytes) = (&mut self.found, &mut self.keys.bytes);
        std::mem::swap(&mut self.spans, &mut found.spans);
        std::mem::swap(&mut self.key_ranges, &mut found.ranges);
        found.spans.clear();
        found.ranges.clear();
        let end = self.len + found.built.len();
        bytes.resize(bytes.len().max(end), 0);
        bytes[self.len..end].copy_from_slice(&found.built);
        found.built.clear();

        if let Some(first) = found.keyless.first() {
            self.signs.see(Sign::Keyless, found.keyless.len(), first.start as usize);
        }
        self.signs.turn_offsets_into_lines(|offset| line_of(bytes, offset));
        if let Some((offset, cause)) = stop {
            self.fault = Some(Fault { line: Some(line_of(bytes, offset)), cause: cause.into() });
        }
    }
}
