//! A filter's list of layers in its file, and the commit that writes a new one.

use std::sync::Arc;

use seenit::encoding::{Fields, put, require};
use seenit::layers::Outline;

use super::encoding;
use super::layer::{Body, Layer, MOST_BLOCKS};
use super::marks::Run;
use super::pages::Table;
use super::sieve::{Means, Sieve};
use crate::file::{Editor, Extent, HEADER_BYTES, QUICK_BYTES, Stored, Volume};
use crate::{Commit, Error, Options, Result};

/// A layer this small ends a run with no marks, since writing it costs less than the syncs.
const SMALL_BYTES: u64 = 256 << 10;

pub(super) fn open(stored: &Stored, means: Means) -> Result<Sieve> {
    let Stored { volume, header } = stored;
    if header.format == 1 {
        return encoding::open_first_format(stored, means);
    }
    let mut buffer = Vec::new();
    let root = Fields::new(volume.read_block(header.root, &mut buffer)?);
    parse(root, stored, means).map_err(|error| match error {
        Error::Refused(_) => volume.inconsistent(),
        _ => error,
    })
}

fn parse(mut root: Fields, Stored { volume, header }: &Stored, means: Means) -> Result<Sieve> {
    let ([latest], mut layers, mut spec) = (root.words()?, Vec::<Layer>::new(), None);
    while !root.is_empty() {
        let [slice, head_bytes] = root.words()?;
        let outline = Outline::read(&mut Fields::new(root.bytes(head_bytes)?))?;
        require(*spec.get_or_insert(outline.spec) == outline.spec)?;
        require(slice <= latest && layers.last().is_none_or(|older| older.slice < slice))?;
        for plan in outline.layers {
            let [offset, runs] = root.words()?;
            require(plan.blocks() < MOST_BLOCKS)?;
            let pages = (offset > 0).then(|| Table::open(volume, offset, Layer::page_count(&plan)));
            let mut body = Body { pages: pages.transpose()?, runs: Vec::new() };
            for _ in 0..runs {
                let [offset, pages, marks] = root.words()?;
                body.runs.push(Run { table: Table::open(volume, offset, pages)?, marks });
            }
            require(body.runs.iter().all(Run::is_sound))?;
            layers.push(Layer::new(slice, plan, body));
        }
    }
    let spec = spec.ok_or_else(|| volume.inconsistent())?;
    let mut sieve = Sieve::bare(spec, header.settings.window, latest, means);
    sieve.layers = layers;
    Ok(sieve)
}

/// Appends the root of a sieve whose tables are all in the volume.
fn write(sieve: &Sieve, volume: &Volume) -> Result<Extent> {
    let mut root = Vec::new();
    put(&mut root, [sieve.latest]);
    for generation in sieve.generations() {
        let mut head = Vec::new();
        sieve.outline(generation).write(&mut head);
        put(&mut root, [generation[0].slice, head.len() as u64]);
        root.extend(head);
        for Body { pages, runs } in generation.iter().map(|layer| &layer.body) {
            put(&mut root, [pages.as_ref().map_or(0, |table| table.offset), runs.len() as u64]);
            runs.iter()
                .for_each(|run| put(&mut root, [run.table.offset, run.table.pages, run.marks]));
        }
    }
    volume.append_block(root)
}

/// Whether nothing short of new pages would put a layer in the volume.
fn needs_pages(layer: &Layer, volume: &Arc<Volume>) -> bool {
    layer.is_outdated() || layer.body.pages.as_ref().is_some_and(|table| !table.is_in(volume))
}

/// Appends what the volume lacks of each layer, as new pages wherever `folds` says so.
fn place(sieve: &Sieve, volume: &Arc<Volume>, folds: impl Fn(&Layer) -> bool) -> Result<Vec<Body>> {
    let place = |layer: &Layer| {
        if folds(layer) || needs_pages(layer, volume) {
            return layer.folded(volume);
        }
        let in_place = layer.body.runs.iter().take_while(|run| run.table.is_in(volume));
        layer.with_run(in_place.count(), volume)
    };
    let end = volume.end();
    sieve.layers.iter().map(place).collect::<Result<_>>().inspect_err(|_| volume.rewind(end))
}

fn publish(sieve: &mut Sieve, bodies: Vec<Body>, editor: &mut Editor) -> Result<()> {
    for (layer, body) in sieve.layers.iter_mut().zip(bodies) {
        layer.adopt(body);
        layer.note_commit();
    }
    editor.commit(write(sieve, editor.volume())?)
}

/// Saves a sieve's confirmed keys, and keeps its file small.
pub(super) struct Saver {
    pub editor: Editor,
    /// Housekeeping has failed, and is left to another writer.
    untidy: bool,
}

impl Saver {
    pub fn new(editor: Editor) -> Self {
        Self { editor, untidy: false }
    }

    pub fn commit(&mut self, sieve: &mut Sieve, when: Commit, options: &Options) -> Result<()> {
        let Saver { editor, untidy } = self;
        if !editor.is_unpublished() && !sieve.layers.iter().any(Layer::is_changed) {
            return Ok(());
        }
        let volume = editor.volume().clone();
        let folds = |layer: &Layer| {
            let is_small = when == Commit::Last && layer.bytes() <= SMALL_BYTES;
            layer.is_ripe() || is_small && layer.mark_bytes() > 0
        };
        // The bytes that can stay where they are, and those that must or should be written.
        let (mut kept, mut needed, mut wanted) = (0, 0, 0);
        for layer in &sieve.layers {
            let in_place = layer.body.tables().filter(|table| table.is_in(&volume));
            match (needs_pages(layer, &volume), folds(layer)) {
                (true, _) => needed += layer.bytes(),
                (_, true) => wanted += layer.bytes(),
                _ => kept += in_place.map(Table::bytes).sum::<u64>(),
            }
        }
        let useful = kept + needed + wanted;
        let allowed = if when == Commit::Last { useful / 8 + 4096 } else { useful + (1 << 20) };
        // The first format's log has keys in it.
        let is_old = editor.stored().is_some_and(|stored| stored.header.format == 1);
        let is_wasteful = volume.end().saturating_sub(HEADER_BYTES + kept) > allowed;
        let rewrites = !editor.is_unpublished() && (is_old || is_wasteful);

        // Slow housekeeping comes after a commit of its own, so as not to delay the keys.
        let is_slow = if rewrites { kept + wanted } else { wanted } > QUICK_BYTES.max(2 * needed);
        let is_saved = *untidy || is_slow && !editor.is_unpublished();
        if is_saved {
            publish(sieve, place(sieve, &volume, |_| false)?, editor)?;
        }
        if *untidy {
            return Ok(());
        }
        let mut tidy = || {
            if !rewrites {
                return place(sieve, &volume, folds);
            }
            let draft = editor.new_draft()?;
            place(sieve, &draft.volume, folds).inspect(|_| editor.adopt(draft))
        };
        match tidy() {
            Err(error @ Error::File { .. }) if rewrites || wanted > 0 => {
                *untidy = true;
                if !is_saved {
                    publish(sieve, place(sieve, &volume, |_| false)?, editor)?;
                }
                options.note_untidy(&error);
                Ok(())
            }
            bodies => publish(sieve, bodies?, editor),
        }
    }
}
