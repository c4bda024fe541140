//! Commands that are spelled out for replicas and the append-only file.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;

use seenit::{AsKey, Key};

use super::Arg;
use super::api::{Ctx, Str, api};

/// A part of a command that is sent on to replicas and the append-only file.
#[derive(Clone, Copy)]
pub enum Word<'a> {
    Text(&'static str),
    Bytes(&'a [u8]),
    Int(u64),
    Float(f64),
    Args(&'a [Arg]),
    Keys(&'a [Key<'a>]),
}

/// An item of a command: an argument, or a key unpacked from one.
pub trait Item: AsKey + Sized {
    fn word(items: &[Self]) -> Word<'_>;
}

impl Item for Arg {
    fn word(items: &[Self]) -> Word<'_> {
        Word::Args(items)
    }
}

impl Item for Key<'_> {
    fn word(items: &[Self]) -> Word<'_> {
        Word::Keys(items)
    }
}

/// A word that was sent lately, and the server's string for it. Making these anew would be a fifth
/// of the time that it takes to create a small key.
#[derive(Clone, Copy)]
struct Spelling {
    word: Word<'static>,
    string: *mut Str,
    /// The server counts references in few bits, and holds those of a script until it ends.
    uses_left: u16,
}

const SPELLINGS: usize = 64;

thread_local! {
    static RECENT: [Cell<Option<Spelling>>; SPELLINGS] = const { [const { Cell::new(None) }; SPELLINGS] };
}

/// The arguments of one command.
struct Arguments {
    all: Vec<*mut Str>,
    /// The strings that are freed once the command has been queued.
    spent: Vec<*mut Str>,
}

fn make_string(text: &[u8]) -> *mut Str {
    // SAFETY: the server copies the bytes.
    unsafe { (api().CreateString)(ptr::null_mut(), text.as_ptr(), text.len()) }
}

impl Arguments {
    fn push(&mut self, word: Word<'_>) {
        match word {
            Word::Args(args) => self.all.extend(args.iter().map(|arg| arg.0)),
            Word::Keys(keys) => {
                keys.iter().for_each(|key| key.with_text(|text| self.push_once(text)))
            }
            Word::Bytes(bytes) => self.push_once(bytes),
            Word::Text(text) => {
                self.push_recent(Word::Text(text), text.as_ptr().addr() as u64, || {
                    make_string(text.as_bytes())
                })
            }
            Word::Int(int) => {
                self.push_recent(Word::Int(int), int, || Key::Int(int).with_text(make_string))
            }
            // The shortest digits that read back as the same float.
            Word::Float(float) => self.push_recent(Word::Float(float), float.to_bits(), || {
                make_string(format!("{float:e}").as_bytes())
            }),
        }
    }

    fn push_once(&mut self, text: &[u8]) {
        let string = make_string(text);
        self.all.push(string);
        self.spent.push(string);
    }

    /// `bits` picks the word's place among the recent ones.
    fn push_recent(&mut self, word: Word<'static>, bits: u64, spell: impl FnOnce() -> *mut Str) {
        RECENT.with(|recent| {
            let slot =
                &recent[(bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize % SPELLINGS];
            let spelling = match slot.get() {
                Some(known @ Spelling { uses_left: 1.., .. }) if known.word.is(word) => known,
                other => {
                    self.spent.extend(other.map(|other| other.string));
                    Spelling { word, string: spell(), uses_left: u16::MAX }
                }
            };
            slot.set(Some(Spelling { uses_left: spelling.uses_left - 1, ..spelling }));
            self.all.push(spelling.string);
        });
    }
}

impl Word<'_> {
    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Text(ours), Self::Text(theirs)) => ptr::eq(ours, theirs),
            (Self::Int(ours), Self::Int(theirs)) => ours == theirs,
            (Self::Float(ours), Self::Float(theirs)) => ours.to_bits() == theirs.to_bits(),
            _ => false,
        }
    }
}

/// Queues `command key words...` for replicas and the append-only file.
///
/// # Safety
///
/// `ctx` must be the running command's.
pub(super) unsafe fn replicate(ctx: *mut Ctx, command: &CStr, key: &Arg, words: &[Word<'_>]) {
    let mut arguments = Arguments { all: Vec::with_capacity(1 + words.len()), spent: Vec::new() };
    arguments.all.push(key.0);
    words.iter().for_each(|&word| arguments.push(word));
    let Arguments { all, spent } = arguments;
    // SAFETY: `v` takes an array of strings and its length. The server keeps its own references,
    // and ours to a spent string is the last that we have.
    unsafe {
        (api().Replicate)(ctx, command.as_ptr(), c"v".as_ptr(), all.as_ptr(), all.len());
        spent.into_iter().for_each(|string| (api().FreeString)(ptr::null_mut(), string));
    }
}
