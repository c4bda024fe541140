//! Tells text from a bitmap, which has no header to go by.

/// How much of the start [`is_text`] needs.
pub const TEXT_SAMPLE_BYTES: usize = 256;
/// Random bits pass for this much text less than once in a million times.
const LEAST_BYTES: usize = 16;
/// Evenly spaced bits can repeat a few letters: every second bit gives `UUUU`.
const LEAST_DISTINCT: usize = 6;

/// Whether a file or a string that starts so is clearly text, and so no bitmap.
pub fn is_text(start: &[u8]) -> bool {
    // The sample may end within a character.
    let is_utf8 = str::from_utf8(start).map_or_else(|at| at.error_len().is_none(), |_| true);
    start.len() >= LEAST_BYTES
        && is_utf8
        && start.iter().all(|byte| !byte.is_ascii_control() || b"\t\r\n".contains(byte))
        && (0..=u8::MAX).filter(|byte| start.contains(byte)).count() >= LEAST_DISTINCT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_text_and_evenly_spaced_bits_are_not() {
        assert!(is_text(b"1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n"));
        assert!(is_text(&"\u{feff}编号,姓名\n1,张三".as_bytes()[..23]));
        for (step, first) in (1..40).flat_map(|step| (0..step).map(move |first| (step, first))) {
            let mut bytes = [0u8; LEAST_BYTES];
            (first..8 * LEAST_BYTES).step_by(step).for_each(|bit| bytes[bit / 8] |= 1 << (bit % 8));
            assert!(!is_text(&bytes) && !is_text(&bytes.map(|byte| !byte)), "{first} + {step}n");
        }
    }
}
