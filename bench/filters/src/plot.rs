//! Draws measured against requested rates, as SVG.

use crate::accuracy::Sample;

/// The axes run from 1 down to 1e-9, at this many pixels a power of ten.
const DECADES: i32 = 9;
const STEP: f64 = 44.0;
const COLOURS: [&str; 3] = ["#0072b2", "#009e73", "#d55e00"];

fn x(rate: f64) -> f64 {
    70.0 + (f64::from(DECADES - 1) + rate.log10()) * STEP * 1.5
}

/// A rate too low to measure lies on the bottom edge.
fn y(rate: f64) -> f64 {
    20.0 + (-rate.log10()).min(DECADES.into()) * STEP
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
}

fn line([x1, y1, x2, y2]: [f64; 4], colour: &str) -> String {
    format!(r#"<path d="M{x1:.0} {y1:.0}L{x2:.0} {y2:.0}" stroke="{colour}"/>"#)
}

fn dot(x: f64, y: f64, colour: &str) -> String {
    format!(r#"<circle cx="{x:.0}" cy="{y:.0}" r="3" fill="{colour}" opacity=".6"/>"#)
}

pub fn draw(samples: &[Sample]) -> String {
    let (left, right, top, bottom) = (x(1e-8), x(1.0), y(1.0), y(0.0));
    let mut shapes = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 470" font-family="sans-serif" font-size="13">"#.to_string(),
        r#"<rect width="620" height="470" fill="white"/>"#.to_string(),
    ];
    for rate in (0..=DECADES).map(|zeros| 10f64.powi(-zeros)) {
        let (label, on_bottom) = (format!("{rate:.0e}"), y(rate) > bottom - 1.0);
        shapes.push(line([left, y(rate), right, y(rate)], "#ddd"));
        shapes.push(text(
            left - 8.0,
            y(rate) + 4.0,
            "end",
            if on_bottom { "none" } else { &label },
        ));
        if !on_bottom {
            shapes.push(line([x(rate), top, x(rate), bottom], "#ddd"));
            shapes.push(text(x(rate), bottom + 20.0, "middle", &label));
        }
    }
    shapes.push(line([left, y(1e-8), right, top], "black"));
    shapes.push(text(x(1e-4) - 16.0, y(1e-4) - 10.0, "end", "measured = requested"));
    shapes.push(text(left.midpoint(right), bottom + 44.0, "middle", "Requested rate"));
    shapes.push(format!(
        r#"<g transform="rotate(-90)">{}</g>"#,
        text(-top.midpoint(bottom), 18.0, "middle", "Measured rate")
    ));
    for (index, group) in samples.chunk_by(|a, b| a.structure == b.structure).enumerate() {
        let (colour, legend) = (COLOURS[index % COLOURS.len()], top + 18.0 * (index + 1) as f64);
        shapes.push(dot(left + 16.0, legend - 4.0, colour));
        shapes.push(text(left + 26.0, legend, "start", group[0].structure));
        // The structures stand side by side, so that none hides another.
        let place = |sample: &Sample| x(sample.case.rate) + 7.0 * index as f64;
        shapes.extend(group.iter().map(|sample| {
            dot(place(sample), y(sample.wrong as f64 / sample.probes as f64), colour)
        }));
    }
    shapes.join("\n") + "\n</svg>\n"
}
