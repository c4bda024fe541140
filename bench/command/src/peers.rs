//! How each contender is run, at its best settings.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use seenit_bench::{Kind, Layout};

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
    Xan,
    Qsv,
    Csvtk,
    Miller,
    /// This decompressor, piped into seenit.
    Piped(&'static str),
}

/// The files of one run.
pub struct Files<'a> {
    pub seenit: &'a Path,
    pub input: &'a Path,
    pub output: &'a Path,
    pub temp: &'a Path,
}

impl Peer {
    /// The name in tables. Its first word, in lower case, is the program.
    pub fn name(self) -> String {
        let name = match self {
            Peer::Seenit => "seenit",
            Peer::Duplicut => "duplicut",
            Peer::Rling => "rling",
            Peer::Xuniq => "xuniq (hash only)",
            Peer::XuniqSafe => "xuniq --safe",
            Peer::DuckDb => "DuckDB (unordered)",
            Peer::Mawk => "mawk",
            Peer::Xan => "xan",
            Peer::Qsv => "qsv extdedup",
            Peer::Csvtk => "csvtk",
            Peer::Miller => "mlr",
            Peer::Piped(program) => return format!("{program} piped into seenit"),
        };
        name.to_owned()
    }

    pub fn program(self) -> String {
        self.name().split(' ').next().unwrap_or_default().to_lowercase()
    }

    pub fn find_on_path(self) -> Option<PathBuf> {
        let path = std::env::var_os("PATH")?;
        std::env::split_paths(&path).map(|dir| dir.join(self.program())).find(|file| file.is_file())
    }

    pub fn compares_whole_keys(self) -> bool {
        !matches!(self, Peer::Xuniq | Peer::Piped(_))
    }

    pub fn check(self, row: &Row) -> Check {
        match self {
            Peer::Seenit | Peer::Piped(_) => Check::Bytes,
            _ if row.layout() != Layout::Lines => Check::Records,
            Peer::DuckDb => Check::Lines,
            _ => Check::Bytes,
        }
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
                command.args((row.layout() != Layout::Lines).then_some("--key=key"));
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
                command.arg("-c").arg(sql(row, files));
            }
            Peer::Xan => {
                command.args(["dedup", "--select", "key"]).arg(files.input);
            }
            Peer::Qsv => {
                // `qsv dedup` sorts, and so loses the order. This keeps it, in memory if it may.
                command.args([
                    "extdedup",
                    "--select",
                    "key",
                    "--memory-limit",
                    "8000",
                    "--temp-dir",
                ]);
                command.args([files.temp, files.input, files.output]);
            }
            Peer::Csvtk => {
                command.args(["uniq", "--fields", "key"]).arg(files.input);
            }
            Peer::Miller => {
                command.arg(if row.layout() == Layout::Jsonl { "--jsonl" } else { "--csv" });
                command.args(["head", "-n", "1", "-g", "key"]).arg(files.input);
            }
            Peer::Piped(_) => {
                command = Command::new("sh");
                command.args(["-c", r#""$0" -dc "$1" | "$2" dedup --key=key"#]);
                command
                    .args([program, files.input, files.seenit])
                    .stdout(File::create(files.output)?);
            }
            Peer::Mawk => {
                command.arg("!seen[$0]++").arg(files.input);
            }
        }
        Ok(command)
    }
}

/// DuckDB is fastest when it is told that keys are numbers and may print them in any order.
fn sql(row: &Row, files: &Files) -> String {
    let numbers = row.input.is_some_and(|input| !matches!(input.kind, Kind::Urls | Kind::Emails));
    let key = if numbers { "UBIGINT" } else { "VARCHAR" };
    let cap = row.cap_mib.map(|mib| format!("SET memory_limit = '{mib}MiB';")).unwrap_or_default();
    let [input, output, temp] = [files.input, files.output, files.temp].map(sql_string);
    let columns = format!(
        "columns = {{'date': 'DATE', 'user': 'VARCHAR', 'key': '{key}', 'city': 'VARCHAR',
            'amount': 'INTEGER', 'state': 'VARCHAR'}}"
    );
    let (query, format) = match row.layout() {
        Layout::Lines => (
            format!(
                "line FROM read_csv({input}, columns = {{'line': '{key}'}}, auto_detect = false,
                    header = false, delim = '\x01', quote = '', escape = '')"
            ),
            "csv, header false, delim '\x01', quote '', escape ''",
        ),
        Layout::Csv | Layout::Quoted => (
            format!(
                "ON (key) * FROM read_csv({input}, {columns}, auto_detect = false, header = true)"
            ),
            "csv",
        ),
        Layout::Jsonl => (format!("ON (key) * FROM read_ndjson({input}, {columns})"), "json"),
    };
    format!(
        "SET preserve_insertion_order = false; SET temp_directory = {temp}; {cap}
        COPY (SELECT DISTINCT {query}) TO {output} (format {format})"
    )
}

fn sql_string(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', "''"))
}
