//! `seenit list`.

use std::ops::ControlFlow::{Break, Continue};
use std::path::PathBuf;

use anyhow::Result;
use seenit::Key;
use seenit_store::Access;

use crate::flags::ResourceFlags;
use crate::report::{Report, say};
use crate::sets::saved::{PlaceFlags, locate, open_output, options};

/// Keys are written in pieces of about this size.
const PIECE: usize = 256 << 10;

#[derive(clap::Args)]
pub struct List {
    /// The set: a file, or redis://HOST:PORT/DB#NAME
    set: PathBuf,

    #[command(flatten)]
    place: PlaceFlags,

    /// End each key with NUL instead of a line end
    #[arg(short, long)]
    zero_terminated: bool,

    /// Write to FILE, all or nothing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    resources: ResourceFlags,
}

impl List {
    pub fn run(self) -> Result<()> {
        let report = Report::new(&self.resources, None);
        let set = locate(&self.set, &self.place)?.open(Access::Read, &options(&self.resources)?)?;
        let mut output = open_output(self.output.as_deref(), &self.set)?;
        let end = if self.zero_terminated { 0 } else { b'\n' };
        let (mut piece, mut written, mut keys, mut split_keys) = (Vec::new(), Ok(()), 0, 0u64);
        set.list(&mut |key| {
            keys += 1;
            if let Key::Bytes(text) = key {
                split_keys += u64::from(memchr::memchr(end, text).is_some());
            }
            key.with_text(|text| piece.extend_from_slice(text));
            piece.push(end);
            if piece.len() >= PIECE {
                written = output.write(&piece);
                piece.clear();
            }
            if written.is_ok() { Continue(()) } else { Break(()) }
        })?;
        written.and_then(|()| output.write(&piece)).and_then(|()| output.finish())?;
        if split_keys > 0 {
            let what = if self.zero_terminated {
                "a NUL"
            } else {
                "a line end, which -z would tell apart"
            };
            say(format_args!("{split_keys} of the keys contain {what}"));
        }
        report.summarize(&[("keys", keys)]);
        Ok(())
    }
}
