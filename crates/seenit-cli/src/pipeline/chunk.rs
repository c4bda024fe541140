//! A chunk of records on its way through the pipeline, with the buffers that it reuses.

use std::ops::Range;
use std::sync::Mutex;

use seenit::cpu::Cpu;
use seenit::{Hand, KeyRows};
use seenit_store::{Ledger, Verdict};

use crate::records::Records;

#[derive(Default)]
pub struct Chunk {
    pub records: Records,
    pub is_all_integers: bool,
    hands: Vec<Hand>,
    /// Lanes run side by side, so each has its own. The locks are never contended.
    lane_verdicts: Vec<Mutex<Vec<Verdict>>>,
    /// One for each record.
    pub verdicts: Vec<Verdict>,
    /// One for each key, if some records have none.
    keyed_verdicts: Vec<Verdict>,
    pub new_keys: u64,
    pub has_late: bool,
    /// Starts with the wanted records, side by side, if they were gathered.
    gathered: Vec<u8>,
    gathered_len: Option<usize>,
}

impl Chunk {
    /// Finds the keys and sorts them into the set's lanes.
    pub fn prepare(&mut self, set: &dyn Ledger) {
        self.records.split(set.longest_key());
        self.is_all_integers = self.records.keys.as_ints().is_some();
        set.deal(&self.records.keys, &mut self.hands);
        self.lane_verdicts.resize_with(set.lanes(), Mutex::default);
    }

    pub fn stage(&self, set: &dyn Ledger, lane: usize) -> seenit_store::Result<()> {
        let mut verdicts = self.lane_verdicts[lane].lock().expect("a panic ends the process");
        verdicts.clear();
        verdicts.resize(self.records.keys.len(), Verdict::SEEN);
        set.stage(lane, &self.records.keys, &self.hands, &mut verdicts)
    }

    /// Joins the lanes' verdicts, and gathers the records that get the `wanted` one.
    pub fn conclude(&mut self, wanted: Option<Verdict>) {
        self.verdicts.clear();
        self.verdicts.resize(self.records.keys.len(), Verdict::SEEN);
        Cpu::best().run(
            #[inline(always)]
            |_| {
                for lane in &mut self.lane_verdicts {
                    let lane = lane.get_mut().expect("a panic ends the process");
                    self.verdicts
                        .iter_mut()
                        .zip(&*lane)
                        .for_each(|(verdict, &own)| *verdict |= own);
                }
                self.new_keys = self
                    .verdicts
                    .iter()
                    .map(|&verdict| u32::from(verdict == Verdict::NEW))
                    .sum::<u32>()
                    .into();
                self.has_late =
                    self.verdicts.iter().fold(false, |any, verdict| any | verdict.is_late());
                if self.records.keyless() > 0 {
                    self.keyed_verdicts.clone_from(&self.verdicts);
                }
                self.records.merge_keyless(&mut self.verdicts, Verdict::NEW);
                self.gathered_len = match (wanted, self.records.len() / self.verdicts.len().max(1))
                {
                    (None, _) => None,
                    _ if self.has_late || self.records.oversized => None,
                    (Some(wanted), ..24) => Some(self.gather::<32>(wanted)),
                    (Some(wanted), _) => Some(self.gather::<128>(wanted)),
                };
            },
        );
    }

    /// Copies `WIDTH` bytes for every record, wanted or not, and steps past the wanted ones.
    /// That spares a branch which no predictor could learn.
    #[inline(always)]
    fn gather<const WIDTH: usize>(&mut self, wanted: Verdict) -> usize {
        self.gathered.resize(self.gathered.len().max(self.records.len() + WIDTH), 0);
        let (bytes, out) = (&self.records.keys.bytes[..], &mut self.gathered[..]);
        let mut filled = 0;
        for (span, &verdict) in self.records.spans.iter().zip(&self.verdicts) {
            let (start, len) = (span.start as usize, (span.end - span.start) as usize);
            let kept = len * usize::from(verdict == wanted);
            match bytes.get(start..start + WIDTH) {
                Some(window) if len <= WIDTH => out[filled..filled + WIDTH].copy_from_slice(window),
                _ => out[filled..filled + kept].copy_from_slice(&bytes[start..start + kept]),
            }
            filled += kept;
        }
        filled
    }

    /// One verdict for each key.
    pub fn key_verdicts(&self) -> &[Verdict] {
        if self.records.keyless() > 0 { &self.keyed_verdicts } else { &self.verdicts }
    }

    /// The wanted records as one piece, unless some are late or a copy would be too large.
    pub fn gathered(&self) -> Option<&[u8]> {
        self.gathered_len.map(|len| &self.gathered[..len])
    }

    pub fn bytes(&self, span: &Range<u32>) -> &[u8] {
        &self.records.keys.bytes[span.start as usize..span.end as usize]
    }
}
