//! How each contender is run, at its best settings.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use seenit_bench::Kind;

use crate::answer::Check;
use crate::rows::Row;

/// A contender.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Seenit,
    Duplicut,
    Rling,
    Xuniq,
    XuniqSafe,
    DuckDb,
    Mawk,
}

/// The files of one run.
pub struct Files<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub temp: &'a Path,
}

impl Peer {
    /// The name in tables. Its first word, in lower case, is the program.
    pub fn name(self) -> &'static str {
        match self {
            Peer::Seenit => "seenit",
            Peer::Duplicut => "duplicut",
            Peer::Rling => "rling",
            Peer::Xuniq => "xuniq (hash only)",
            Peer::XuniqSafe => "xuniq --safe",
            Peer::DuckDb => "DuckDB (unordered)",
            Peer::Mawk => "mawk",
        }
    }

    pub fn program(self) -> String {
        self.name().split(' ').next().unwrap_or_default().to_lowercase()
    }

    pub fn find_on_path(self) -> Option<PathBuf> {
        let path = std::env::var_os("PATH")?;
        std::env::split_paths(&path).map(|dir| dir.join(self.program())).find(|file| file.is_file())
    }

    pub fn compares_whole_keys(self) -> bool {
        self != Peer::Xuniq
    }

    pub fn check(self) -> Check {
        if self == Peer::DuckDb { Check::Lines } else { Check::Bytes }
    }

    /// The command that de-duplicates the input into the output.
    pub fn command(self, program: &Path, row: &Row, files: &Files) -> Result<Command> {
        let mut command = Command::new(program);
        command.stdout(File::create(files.output)?);
        let cap = |flag: &str| row.cap_mib.map(|mib| [flag.to_owned(), format!("{mib}M")]);
        let cap = |flag| cap(flag).into_iter().flatten();
        match self {
            Peer::Seenit => {
                command.arg("dedup").arg(files.input).args(cap("--memory"));
                command.arg("--temp-dir").arg(files.temp);
            }
            Peer::Duplicut => {
                command.arg(files.input).arg("-o").arg(files.output).args(cap("--memlimit"));
                command.stdout(std::process::Stdio::null());
            }
            Peer::Rling => {
                if row.cap_mib.is_some() {
                    command.args(["-f", "-T"]).arg(files.temp).args(cap("-M"));
                }
                command.arg(files.input).arg(files.output).stdout(std::process::Stdio::null());
            }
            Peer::Xuniq | Peer::XuniqSafe => {
                command.args((self == Peer::XuniqSafe).then_some("--safe"));
                if let Some(input) = row.input {
                    command.arg("--capacity").arg(input.distinct.to_string());
                }
                command.stdin(File::open(files.input)?);
            }
            Peer::DuckDb => {
                command.arg("-c").arg(distinct_lines_sql(row, files));
            }
            Peer::Mawk => {
                command.arg("!seen[$0]++").arg(files.input);
            }
        }
        Ok(command)
    }
}

/// DuckDB is fastest when it is told that keys are numbers and may print them in any order.
fn distinct_lines_sql(row: &Row, files: &Files) -> String {
    let numbers = row.input.is_some_and(|input| input.kind != Kind::Urls);
    let column = if numbers { "UBIGINT" } else { "VARCHAR" };
    let cap = row.cap_mib.map(|mib| format!("SET memory_limit = '{mib}MiB';")).unwrap_or_default();
    let [input, output, temp] = [files.input, files.output, files.temp].map(sql_string);
    let dialect = "header false, delim '\x01', quote '', escape ''";
    format!(
        "SET preserve_insertion_order = false; SET temp_directory = {temp}; {cap}
        COPY (SELECT DISTINCT line FROM read_csv({input}, columns = {{'line': '{column}'}},
            auto_detect = false, header = false, delim = '\x01', quote = '', escape = ''))
        TO {output} (format csv, {dialect})"
    )
}

fn sql_string(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', "''"))
}
