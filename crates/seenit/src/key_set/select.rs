//! Picks out the integers that carry one label, without a branch on the labels.

use super::Hand;
use crate::cpu::{Cpu, Level};

pub(super) const BLOCK: usize = 256;

/// Up to this many labels, a selection for each beats sending each integer its own way.
#[inline(always)]
pub(super) fn most_labels(cpu: Cpu) -> usize {
    if cpu.level() == Level::Avx512 { 16 } else { 2 }
}

/// Appends to `hand` the integers whose label is `wanted`, and their rows.
#[inline(always)]
pub(super) fn append(
    cpu: Cpu,
    (labels, ints): (&[u32; BLOCK], &[u64; BLOCK]),
    wanted: u32,
    first_row: u32,
    hand: &mut Hand,
) {
    // Every step writes past what it keeps.
    let (mut kept, mut rows, mut count) = ([0u64; BLOCK + 8], [0u32; BLOCK + 8], 0);
    match cpu.level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => {
            use std::arch::x86_64::*;

            use bytemuck::cast;

            let mut numbers = cast([0, 1, 2, 3, 4, 5, 6, 7].map(|row| first_row + row));
            for (&labels, &ints) in labels.as_chunks::<8>().0.iter().zip(ints.as_chunks::<8>().0) {
                // SAFETY: `cpu` proves AVX-512 F and VL.
                let (chosen, ints, chosen_rows): (u8, [u64; 8], [u32; 8]) = unsafe {
                    let chosen =
                        _mm256_cmpeq_epi32_mask(cast(labels), _mm256_set1_epi32(wanted as i32));
                    // The zeroing forms would wait for their registers, on AMD's processors.
                    let chosen_rows = _mm256_mask_compress_epi32(numbers, chosen, numbers);
                    numbers = _mm256_add_epi32(numbers, _mm256_set1_epi32(8));
                    (
                        chosen,
                        cast(_mm512_mask_compress_epi64(cast(ints), chosen, cast(ints))),
                        cast(chosen_rows),
                    )
                };
                kept[count..count + 8].copy_from_slice(&ints);
                rows[count..count + 8].copy_from_slice(&chosen_rows);
                count += chosen.count_ones() as usize;
            }
        }
        _ => {
            for (row, (&label, &int)) in (first_row..).zip(labels.iter().zip(ints)) {
                (kept[count], rows[count]) = (int, row);
                count += usize::from(label == wanted);
            }
        }
    }
    hand.ints.extend_from_slice(&kept[..count]);
    hand.int_rows.extend_from_slice(&rows[..count]);
}
