//! Cuts a batch into commands for each store, and reads their replies.

use std::collections::HashSet;
use std::sync::Arc;

use redis::{Cmd, Value, cmd};
use seenit::encoding::{pack_key, unpack_keys};
use seenit::{Key, KeyBatch};

use crate::server::first_error;
use crate::{Action, Error, Layout, Request, Result, Store, part_of};

/// A command holds the server up for about a quarter of a millisecond at these sizes.
const MODULE_KEYS: usize = 4096;
const OTHER_KEYS: usize = 512;
const PIECE_BYTES: usize = 128 << 10;
/// `BITFIELD` has no wider unsigned type.
const WIDEST_FIELD: u32 = 63;

/// The members of one part that go in one command.
pub struct Piece {
    pub part: usize,
    pub rows: Vec<u32>,
    packed: Arc<Vec<u8>>,
}

/// Deals a batch to its parts. The pieces of a part stay in order, and the parts take turns, so
/// that every node has work early. Keys that a bitmap can't hold are absent, and left out.
pub fn deal(layout: &Layout, action: Action, batch: &KeyBatch) -> Result<Vec<Piece>> {
    let most = if layout.store == Store::Module { MODULE_KEYS } else { OTHER_KEYS };
    let expected = most.min(batch.len().div_ceil(layout.parts) + 16);
    let bytes = PIECE_BYTES.min(expected * (9 + batch.bytes.len() / batch.len().max(1)));
    let fresh = || (Vec::with_capacity(expected), Vec::with_capacity(bytes + 1024));
    let closed =
        |part, (rows, packed): (Vec<u32>, Vec<u8>)| Piece { part, rows, packed: packed.into() };
    let (mut open, mut pieces) = (Vec::from_iter((0..layout.parts).map(|_| fresh())), Vec::new());
    for (row, key) in batch.iter().enumerate() {
        if layout.store == Store::Bitmap && !matches!(key, Key::Int(..=0xFFFF_FFFF)) {
            if action == Action::Add {
                return Err(Error::Unsuited(format!(
                    "a redis-bitmap holds only plain decimals below 2^32, and \"{:.40}\" is not \
                     one; use an exact set, which takes any key",
                    key
                )));
            }
            continue;
        }
        let (part, member) = part_of(key, layout.parts);
        let (rows, packed) = &mut open[part];
        rows.push(row as u32);
        pack_key(packed, member);
        if rows.len() == most || packed.len() >= PIECE_BYTES {
            pieces.push(closed(part, std::mem::replace(&mut open[part], fresh())));
        }
    }
    let rest = open.into_iter().enumerate().filter(|(_, (rows, _))| !rows.is_empty());
    pieces.extend(rest.map(|(part, piece)| closed(part, piece)));
    Ok(pieces)
}

/// What a piece's reply says.
pub struct Reading {
    /// For each member that was dealt with, whether it was there before.
    pub present: Vec<bool>,
    /// Why the others were not, or why the answers can't be trusted.
    pub fault: Option<Error>,
    /// Whether the part was there.
    pub is_intact: bool,
}

impl Piece {
    pub fn members(&self) -> Vec<Key<'_>> {
        unpack_keys(&self.packed).expect("the keys were packed here")
    }

    /// The command on `key`, with the packed members as its last argument.
    pub fn packed_onto(&self, key: &str, command: &Cmd) -> Request {
        Request::with_data(key, command, self.packed.clone())
    }

    /// Takes on the members of a later piece of the same part, if one of the module's commands has
    /// room for both.
    pub fn absorb(&mut self, later: &Piece) -> bool {
        let fits = self.rows.len() + later.rows.len() <= MODULE_KEYS
            && self.packed.len() + later.packed.len() <= PIECE_BYTES;
        if fits {
            self.rows.extend(&later.rows);
            Arc::make_mut(&mut self.packed).extend_from_slice(&later.packed);
        }
        fits
    }

    /// The command with each member as an argument.
    pub fn appended_to(&self, command: &mut Cmd) -> Cmd {
        self.members().iter().for_each(|member| member.with_text(|text| _ = command.arg(text)));
        command.take()
    }

    /// Tests and changes in one step, and notices a missing part in the same one.
    pub fn request(&self, layout: &Layout, key: &str, action: Action) -> Request {
        let with_members = |name| self.appended_to(cmd(name).arg(key));
        let steps = match (layout.store, action) {
            (Store::Module, _) => {
                let name = match action {
                    Action::Add => "SEEN.ADDPACKED",
                    Action::Remove => "SEEN.REMPACKED",
                    Action::Ask => "SEEN.HASPACKED",
                };
                return self.packed_onto(key, cmd(name).arg(key));
            }
            (Store::Set, Action::Add) => ["SMISMEMBER", "SADD"].map(with_members).into(),
            (Store::Set, Action::Remove) => ["SMISMEMBER", "SREM"].map(with_members).into(),
            (Store::Set, Action::Ask) => vec![with_members("SMISMEMBER")],
            (Store::Bitmap, _) => vec![self.bit_fields(key, action, layout.is_marked())],
            (Store::Bf, Action::Add) => {
                vec![self.appended_to(cmd("BF.INSERT").arg(key).arg("NOCREATE").arg("ITEMS"))]
            }
            (Store::Bf, _) => vec![with_members("BF.MEXISTS")],
        };
        Request::transaction(key, &Vec::from_iter([layout.check(key)].into_iter().chain(steps)))
    }

    /// The members as runs of rising neighbours, each of which is one field: its start and width.
    fn runs(&self) -> Vec<(u64, u32)> {
        let mut runs: Vec<(u64, u32)> = Vec::new();
        for member in self.members() {
            let Key::Int(int) = member else { unreachable!("only integers were dealt") };
            match runs.last_mut() {
                Some((start, width @ ..WIDEST_FIELD)) if *start + u64::from(*width) == int => {
                    *width += 1
                }
                _ => runs.push((int, 1)),
            }
        }
        runs
    }

    /// A part's bit 0 is its marker, and its members start at bit 1.
    fn bit_fields(&self, key: &str, action: Action, is_marked: bool) -> Cmd {
        let mut command = cmd(if action == Action::Ask { "BITFIELD_RO" } else { "BITFIELD" });
        command.arg(key);
        let mut kind = String::new();
        for (start, width) in self.runs() {
            kind.clear();
            kind.extend(["u", itoa::Buffer::new().format(width)]);
            let offset = start + u64::from(is_marked);
            match action {
                Action::Ask => command.arg(("GET", &kind, offset)),
                Action::Add => command.arg(("SET", &kind, offset, (1u64 << width) - 1)),
                Action::Remove => command.arg(("SET", &kind, offset, 0)),
            };
        }
        command
    }

    /// A field's first bit is its highest.
    fn read_fields(&self, fields: &[Value]) -> Vec<bool> {
        let mut present = Vec::with_capacity(self.rows.len());
        for ((_, width), field) in self.runs().into_iter().zip(fields) {
            let Value::Int(bits) = field else { break };
            present.extend((0..width).rev().map(|bit| bits >> bit & 1 == 1));
        }
        present
    }

    pub fn read(&self, layout: &Layout, action: Action, reply: &Value) -> Reading {
        let says_new = action == Action::Add && matches!(layout.store, Store::Module | Store::Bf);
        let from_bytes = |flags: &[u8]| flags.iter().map(|&flag| (flag == 1) != says_new).collect();
        let from_numbers = |flags: &[Value]| {
            let flag = |flag: &Value| match flag {
                Value::Int(flag) => Some((*flag == 1) != says_new),
                _ => None,
            };
            flags.iter().map_while(flag).collect()
        };
        let (mut present, is_intact): (Vec<bool>, _) = match (reply, reply.as_sequence()) {
            (Value::BulkString(flags), _) | (_, Some([Value::BulkString(flags), _])) => {
                (from_bytes(flags), true)
            }
            (_, Some([check, flags, ..])) => {
                let (flags, is_bitmap) =
                    (flags.as_sequence().unwrap_or_default(), layout.store == Store::Bitmap);
                (
                    if is_bitmap { self.read_fields(flags) } else { from_numbers(flags) },
                    layout.is_intact(check),
                )
            }
            _ => (Vec::new(), true),
        };
        let misfits = (present.len() != self.rows.len()).then_some(Error::StrangeReply);
        present.truncate(self.rows.len());
        if let Some([_, _, Value::Int(changed)]) = reply.as_sequence() {
            self.settle_repeats(&mut present, action == Action::Remove, *changed as usize);
        }
        Reading { present, fault: first_error(reply).or(misfits), is_intact }
    }

    /// `SMISMEMBER` ran before any change, so a key that came twice got the same answer twice.
    /// `changing` is the answer of the keys that were then added or removed.
    fn settle_repeats(&self, present: &mut [bool], changing: bool, changed: usize) {
        if present.iter().filter(|&&was| was == changing).count() > changed {
            let mut met = HashSet::with_capacity(changed);
            for (member, was) in self.members().into_iter().zip(present) {
                *was ^= *was == changing && !met.insert(member);
            }
        }
    }
}
