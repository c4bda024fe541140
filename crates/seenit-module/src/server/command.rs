//! Registers a command with its arity, key specs, `COMMAND DOCS` entry and ACL categories.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use super::Loader;
use super::api::{self, CommandArg, CommandInfo, InfoVersion, KeySpec, api};

/// What a command does to its key.
#[derive(Clone, Copy)]
pub enum Access {
    Read,
    /// Reads much of the value, so the server does not time it as a fast command.
    Browse,
    /// Reads in constant time, and is in the ACL category `@fast`.
    Inspect,
    Create,
    Add,
    /// Takes nothing from memory, so it runs on a full server too.
    Remove,
    /// Adds or removes, as a word after the key says. The handler minds the memory limits.
    Manage,
    /// Overwrites the first key from the others.
    Combine,
}

/// A command. `command!` makes one.
pub struct Command {
    /// In lower case, as the server prints it.
    pub name: &'static CStr,
    pub entry: api::CommandFn,
    pub access: Access,
    /// Counts the name. Negative for "at least".
    pub arity: c_int,
    /// The arguments as a manual writes them: `item...`, `[CAPACITY capacity]`, `A | B`.
    /// Among several words, `=` binds a token to its value.
    pub syntax: &'static [&'static str],
    pub complexity: &'static CStr,
    pub summary: &'static CStr,
}

/// Makes a [`Command`] that runs a `fn(&mut Call, &[Arg]) -> Outcome`.
macro_rules! command {
    ($name:literal => $handler:expr, $access:ident, $arity:literal, $syntax:expr,
     $complexity:expr, $summary:literal $(,)?) => {{
        use std::ffi::{c_int, c_void};
        unsafe extern "C" fn entry(
            ctx: *mut c_void,
            argv: *const *mut c_void,
            argc: c_int,
        ) -> c_int {
            let handler = $handler;
            // SAFETY: only the server calls this, as the command that it was registered for.
            unsafe { $crate::server::dispatch(ctx, argv, argc, handler) }
        }
        $crate::server::Command {
            name: $name,
            entry,
            access: $crate::server::Access::$access,
            arity: $arity,
            syntax: &$syntax,
            complexity: $complexity,
            summary: $summary,
        }
    }};
}

impl Loader {
    /// Registers a command in the ACL category `category`. False if its name is taken.
    pub fn add_command(&self, command: &Command, category: &CStr) -> Result<bool, String> {
        let (flags, categories) = match command.access {
            Access::Read => (c"readonly fast", "read"),
            Access::Browse => (c"readonly", "read"),
            Access::Inspect => (c"readonly fast", "read fast"),
            Access::Create => (c"write deny-oom", "write fast"),
            Access::Add | Access::Combine => (c"write deny-oom", "write"),
            Access::Remove => (c"write fast", "write"),
            Access::Manage => (c"write", "write"),
        };
        let last_key = if matches!(command.access, Access::Combine) { -1 } else { 1 };
        let info = CommandInfo {
            version: &InfoVersion {
                version: 1,
                history_entry_size: 2 * size_of::<usize>(),
                key_spec_size: size_of::<KeySpec>(),
                arg_size: size_of::<CommandArg>(),
            },
            summary: command.summary.as_ptr(),
            complexity: command.complexity.as_ptr(),
            since: c"0.1.0".as_ptr(),
            history: ptr::null(),
            tips: ptr::null(),
            arity: command.arity,
            key_specs: key_specs(command.access).leak().as_ptr(),
            args: describe_all(command.syntax.iter().copied()),
        };
        let (api, name) = (api(), command.name.as_ptr());
        let refused = || format!("the server refused the description of {:?}", command.name);
        // SAFETY: the context is loading the module, and every list in `info` ends with zeros.
        unsafe {
            if (api.CreateCommand)(self.0, name, command.entry, flags.as_ptr(), 1, last_key, 1)
                != api::OK
            {
                return Ok(false);
            }
            let handle = (api.GetCommand)(self.0, name);
            if (api.SetCommandInfo)(handle, &info) != api::OK {
                return Err(refused());
            }
            if let (Some(add), Some(assign)) = (api.AddACLCategory, api.SetCommandACLCategories) {
                // This fails, harmlessly, from the category's second command on.
                add(self.0, category.as_ptr());
                if assign(handle, forever(&format!("{categories} {}", category.to_string_lossy())))
                    != api::OK
                {
                    return Err(refused());
                }
            }
        }
        Ok(true)
    }
}

fn key_specs(access: Access) -> Vec<KeySpec> {
    let [read_only, read_write, overwrite, _, exposes, updates, inserts, deletes] =
        std::array::from_fn(|bit| 1 << bit);
    let keys = |flags, index, last_key| KeySpec {
        flags,
        // By index, and as a range.
        begin_search_type: 2,
        find_keys_type: 2,
        index,
        last_key,
        key_step: 1,
        ..KeySpec::default()
    };
    let mut specs = match access {
        Access::Read | Access::Browse | Access::Inspect => vec![keys(read_only | exposes, 1, 0)],
        Access::Create | Access::Add => vec![keys(read_write | inserts, 1, 0)],
        Access::Remove => vec![keys(read_write | deletes, 1, 0)],
        Access::Manage => vec![keys(read_write | updates, 1, 0)],
        Access::Combine => vec![keys(overwrite | updates, 1, 0), keys(read_only | exposes, 2, -1)],
    };
    specs.push(KeySpec::default());
    specs
}

fn describe_all<'a>(parts: impl Iterator<Item = &'a str>) -> *const CommandArg {
    parts.map(describe).chain([CommandArg::default()]).collect::<Vec<_>>().leak().as_ptr()
}

/// One argument of [`Command::syntax`], as `COMMAND DOCS` wants it.
fn describe(syntax: &str) -> CommandArg {
    let [string, integer, double, key, _, _, pure_token, one_of, block] =
        std::array::from_fn(|n| n as c_int);
    let (optional, multiple) = (1, 2);
    let with_flag = |arg: CommandArg, flag| CommandArg { flags: arg.flags | flag, ..arg };
    let named = |name: &str, kind| CommandArg {
        name: forever(&name.to_lowercase()),
        kind,
        key_spec_index: -1,
        ..CommandArg::default()
    };
    let is_token = |word: &str| word.starts_with(char::is_uppercase);

    if let Some(inner) = syntax.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return with_flag(describe(inner), optional);
    }
    if syntax.contains(" | ") {
        return CommandArg {
            subargs: describe_all(syntax.split(" | ")),
            ..named("choice", one_of)
        };
    }
    if let Some((token, value)) = syntax.split_once('=').filter(|_| !syntax.contains(' ')) {
        return CommandArg { token: forever(token), ..describe(value) };
    }
    if let Some(inner) = syntax.strip_prefix('(').and_then(|rest| rest.strip_suffix(")...")) {
        return with_flag(describe(inner), multiple);
    }
    match syntax.split(' ').collect::<Vec<_>>()[..] {
        [word] if is_token(word) => CommandArg { token: forever(word), ..named(word, pure_token) },
        [word] => match word.strip_suffix("...") {
            Some(name) => with_flag(describe(name), multiple),
            None => match word {
                "key" | "destination" => CommandArg { key_spec_index: 0, ..named(word, key) },
                "source" => CommandArg { key_spec_index: 1, ..named(word, key) },
                "item" | "data" => named(word, string),
                "rate" | "decay" | "seconds" => named(word, double),
                _ => named(word, integer),
            },
        },
        [token, value] if is_token(token) => {
            CommandArg { token: forever(token), ..describe(value) }
        }
        ref words => {
            CommandArg { subargs: describe_all(words.iter().copied()), ..named(words[0], block) }
        }
    }
}

/// A C string that is never freed: a few kilobytes in all, once.
fn forever(text: &str) -> *const c_char {
    CString::new(text).unwrap_or_default().into_raw()
}
