//! Runs the real binary. One test program, since linking is most of a build.

mod faults;
mod lines;
mod memory;
mod run;
mod terminal;
