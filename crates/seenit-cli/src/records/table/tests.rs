use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;

/// Rows as their end offset and their cells' ranges.
type Parse = Vec<(usize, Vec<Range<usize>>)>;

/// The dialect's rules, one byte at a time. Also gives the first unclosed quote.
fn parse_slowly(dialect: Dialect, text: &[u8]) -> (Parse, Option<usize>) {
    let (mut rows, mut cells, mut cell_start) = (Vec::new(), Vec::new(), 0);
    let (mut opened, mut unclosed, mut at) = (None, None, 0);
    while let Some(&byte) = text.get(at) {
        let next = text.get(at + 1).copied();
        let ends_row = match (byte, dialect.row_end) {
            (_, 0) => byte == 0,
            (b'\r', b'\r') => next != Some(b'\n'),
            (b'\r', _) => {
                next.is_some() && !matches!(next, Some(b'\n' | b'\r')) && next != dialect.separator
            }
            _ => byte == b'\n',
        };
        match opened {
            Some(_) if byte == b'"' && next == Some(b'"') => at += 1,
            Some(opening) if byte == b'"' => {
                opened = None;
                let harmless = |next| {
                    b" \t\r".contains(&next) || next == if dialect.row_end == 0 { 0 } else { b'\n' }
                };
                if next.is_some_and(|next| !harmless(next) && Some(next) != dialect.separator)
                    && text[opening..at].iter().any(|byte| b"\r\n".contains(byte))
                {
                    unclosed.get_or_insert(opening);
                }
            }
            Some(_) => {}
            None if byte == b'"' && text[cell_start..at].iter().all(|&byte| byte == b' ') => {
                opened = Some(at)
            }
            None if ends_row || Some(byte) == dialect.separator => {
                cells.push(std::mem::replace(&mut cell_start, at + 1)..at);
                if ends_row {
                    rows.push((at + 1, std::mem::take(&mut cells)));
                }
            }
            None => {}
        }
        at += 1;
    }
    (rows, unclosed.or(opened))
}

#[test]
fn every_level_marks_what_a_byte_loop_finds() {
    let mut random = SmallRng::seed_from_u64(1);
    let mut marks = Marks::default();
    for _ in 0..20_000 {
        let weights =
            b"\"\n\r, a\0\t".map(|byte| vec![byte; [0, 1, 1, 3, 60][random.random_range(0..5)]]);
        let alphabet = [&weights.concat()[..], b"b"].concat();
        let len = random.random_range(0..300);
        let text: Vec<u8> =
            (0..len).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
        let dialect = Dialect {
            separator: [Some(b','), Some(b','), Some(b' '), None][random.random_range(0..4)],
            row_end: b"\n\n\r\0"[random.random_range(0..4)],
        };
        let (rows, unclosed) = parse_slowly(dialect, &text);
        let case = format!("{dialect:?} {}", text.escape_ascii());
        for cpu in Cpu::all() {
            assert_eq!(marks.find(cpu, dialect, &text), unclosed, "{case}");
            assert!(marks.rows().len() - rows.len() <= 1, "{case}");
            for (row, (end, cells)) in marks.rows().zip(&rows) {
                let content = row.start..row.end - 1;
                assert_eq!((row.end, marks.width(&row)), (*end, cells.len()), "{case}");
                assert!(marks.cells(content.clone()).eq(cells.iter().cloned()), "{case}");
                for (column, cell) in cells.iter().enumerate() {
                    assert_eq!(marks.cell(&content, column), *cell, "{case}");
                    let read = |tidy| value(&text[cell.clone()], tidy, &mut Vec::new()).to_vec();
                    assert_eq!(read(marks.tidy), read(false), "{case}");
                }
                assert!(marks.cell(&content, cells.len()).is_empty());
            }
        }
        // However the text arrives, the first cut is after the last row that has come.
        let mut progress = Progress::default();
        for arrived in (0..len).step_by(random.random_range(1..150)) {
            let whole = parse_slowly(dialect, &text[..arrived]).0.last().map_or(0, |row| row.0);
            assert_eq!(dialect.whole_rows(&text[..arrived], &mut progress), whole, "{case}");
            if whole > 0 {
                break;
            }
        }
    }
}

#[test]
fn what_the_csv_crate_writes_is_read_back() {
    let mut random = SmallRng::seed_from_u64(2);
    for style in [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always] {
        let mut cell = || -> Vec<u8> {
            (0..random.random_range(0..30))
                .map(|_| b"\"\n\r, abcdefg"[random.random_range(0..12)])
                .collect()
        };
        let rows: Vec<[Vec<u8>; 3]> = (0..2000).map(|_| [cell(), cell(), cell()]).collect();
        let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let text = writer.into_inner().unwrap();

        let (mut marks, dialect) =
            (Marks::default(), Dialect { separator: Some(b','), row_end: b'\n' });
        assert_eq!(marks.find(Cpu::best(), dialect, &text), None);
        assert_eq!(marks.rows().len(), rows.len());
        for (row, written) in marks.rows().zip(&rows) {
            let cells = marks
                .cells(row)
                .map(|cell| value(&text[cell], marks.tidy, &mut Vec::new()).to_vec());
            assert!(cells.eq(written.iter().map(|cell| cell.trim_ascii())));
        }
    }
}
