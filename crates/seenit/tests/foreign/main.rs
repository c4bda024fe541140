//! Other tools' filters, against what those tools wrote and answered.

mod chains;
mod fuzz;
mod manifest;
mod recorded;
