//! A window's stored form.
//!
//! The head is the span's seconds and nanoseconds, the latest slice, and each generation's slice.
//! The generations' own parts follow, with the generation's number, from 1, in the cursor's top byte.

use std::time::Duration;

use super::{Generation, Window};
use crate::encoding::{self, Allowance, Fields, Kind, NO_SUCH_PART, Part, Parts, require};
use crate::{Result, Seen};

/// The cursor of the first generation's head.
const STRIDE: u64 = 1 << 56;

/// A window whose generations are still arriving.
pub struct Loading<S: Parts> {
    window: Window<S>,
    slices: Vec<u64>,
    current: Option<S::Partial>,
}

impl<S: Seen + Parts> Parts for Window<S> {
    const KIND: Kind = S::KIND.windowed();
    type Partial = Loading<S>;

    fn write_part(&self, cursor: u64, out: &mut Vec<u8>) -> Result<Option<u64>> {
        if cursor == 0 {
            encoding::put(out, [self.span.as_secs(), self.span.subsec_nanos().into(), self.latest]);
            self.generations.iter().for_each(|generation| encoding::put(out, [generation.slice]));
            return Ok(Some(STRIDE));
        }
        let number = cursor / STRIDE;
        let generation =
            self.generations.get((number as usize).wrapping_sub(1)).ok_or(NO_SUCH_PART)?;
        Ok(match generation.keys.write_part(cursor % STRIDE, out)? {
            Some(next) => Some(number * STRIDE + next),
            None => (number < self.generations.len() as u64).then_some((number + 1) * STRIDE),
        })
    }

    fn read_head(head: &mut Fields<'_>, _: &mut Allowance) -> Result<Loading<S>> {
        let [seconds, nanos, latest] = head.words()?;
        require(nanos < 1_000_000_000 && (seconds, nanos) != (0, 0))?;
        let mut slices = Vec::new();
        while !head.is_empty() {
            let [slice] = head.words()?;
            require(
                slice <= latest && latest - slice <= super::SLICES && slices.last() < Some(&slice),
            )?;
            slices.push(slice);
        }
        let span = Duration::new(seconds, nanos as u32);
        Ok(Loading {
            window: Window { generations: Vec::new(), latest, span },
            slices,
            current: None,
        })
    }

    fn read_part(
        loading: &mut Loading<S>,
        part: Part<'_>,
        allowance: &mut Allowance,
    ) -> Result<()> {
        let (index, cursor) = (loading.window.generations.len(), part.cursor % STRIDE);
        let number = index as u64 + 1;
        require(part.cursor / STRIDE == number && index < loading.slices.len())?;
        require((cursor == 0) == loading.current.is_none())?;
        let next = part.next.filter(|next| next / STRIDE == number).map(|next| next % STRIDE);
        let partial = match loading.current.take() {
            None => encoding::read_whole_head::<S>(part.bytes, allowance)?,
            Some(mut partial) => {
                S::read_part(&mut partial, Part { cursor, next, ..part }, allowance)?;
                partial
            }
        };
        if next.is_some() {
            loading.current = Some(partial);
        } else {
            let generation = Generation { slice: loading.slices[index], keys: S::finish(partial)? };
            loading.window.generations.push(generation);
        }
        Ok(())
    }

    fn finish(Loading { window, slices, .. }: Loading<S>) -> Result<Self> {
        require(!slices.is_empty() && window.generations.len() == slices.len()).map(|()| window)
    }
}
