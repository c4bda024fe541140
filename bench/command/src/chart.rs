//! Draws the README's chart from the table in docs/performance.md.

use std::fmt::Write;

use anyhow::{Context, Result};

const ROW_HEIGHT: usize = 20;
const COLUMN_WIDTH: usize = 460;
/// Where the bars start in a column, and how long the longest is.
const LABEL_WIDTH: usize = 235;
const BAR_WIDTH: f64 = 175.0;

/// Each row's name, and how many times faster than the fastest peer seenit was.
fn ratios(page: &str) -> Result<Vec<(String, f64)>> {
    let cells = |line: &'_ str| Vec::from_iter(line.split('|').map(|cell| cell.trim().to_owned()));
    let mut table = page.lines().skip_while(|line| !line.contains("| Times faster |")).map(cells);
    let heading = table.next().context("no table has the column \"Times faster\"")?;
    let column = heading.iter().position(|cell| cell == "Times faster").unwrap_or_default();
    let rows = table.skip(1).take_while(|row| row.len() > column);
    rows.map(|row| Ok((row[1].replace('`', ""), row[column].parse().context(row[1].clone())?)))
        .collect()
}

pub fn draw(page: &str) -> Result<String> {
    let mut rows = ratios(page)?;
    rows.sort_by(|a, b| b.1.total_cmp(&a.1));
    let scale = BAR_WIDTH / rows.first().context("the table is empty")?.1;
    let per_column = rows.len().div_ceil(2);
    let (width, height) = (2 * COLUMN_WIDTH, (per_column + 3) * ROW_HEIGHT);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{COLUMN_WIDTH}" y="24" text-anchor="middle" font-size="15">Times faster than the fastest peer (the line is level with it)</text>
"##
    );
    for (number, (name, ratio)) in rows.iter().enumerate() {
        let x = number / per_column * COLUMN_WIDTH + LABEL_WIDTH;
        let y = (number % per_column + 2) * ROW_HEIGHT;
        let (bar, colour) = (ratio * scale, if *ratio < 1.0 { "#c2571a" } else { "#2a6fb0" });
        let name = name.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(
            svg,
            r##"<g transform="translate({x} {y})"><text x="-6" y="12" text-anchor="end">{name}</text><rect width="{bar:.1}" height="15" fill="{colour}"/><path d="M{scale:.1} -2v20" stroke="#222"/><text x="{:.1}" y="12">{ratio:.1}</text></g>"##,
            bar.max(scale) + 5.0,
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chart_shows_the_table_as_it_stands() {
        let drawn = super::draw(include_str!("../../../docs/performance.md")).unwrap();
        assert!(
            drawn == include_str!("../../../docs/speed.svg"),
            "redraw it with bench/run command chart"
        );
    }
}
