//! Runs the real binary. One test program, since linking is most of a build.

mod compressed;
mod convert;
mod crashes;
mod encodings;
mod faults;
mod files;
mod filters;
mod folder;
mod foreign;
mod help;
mod json;
mod key_rules;
mod lines;
mod memory;
mod plan;
mod rounds;
mod run;
mod saved;
mod shared;
mod tables;
mod terminal;
mod top;
