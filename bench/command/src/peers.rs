//! How each contender is run, at its best settings.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use seenit_bench::Layout;

use crate::answer::Check;
use crate::rows::{Job, PATTERN, Row, Setup};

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
    /// One, unless the row has the input in pieces.
    pub inputs: &'a [PathBuf],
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
            Peer::Seenit if row.job == Job::Approx => Check::Nearly,
            _ if matches!(row.job, Job::Count | Job::Top) => Check::Bytes,
            Peer::Seenit | Peer::Piped(_) => Check::Bytes,
            _ if row.layout() != Layout::Lines => Check::Records,
            Peer::DuckDb => Check::Lines,
            _ => Check::Bytes,
        }
    }

    /// The command that does the row's job, from the input into the output.
    pub fn command(self, program: &Path, row: &Row, files: &Files) -> Result<Command> {
        let launcher: &[&str] = match row.setup {
            Setup::OneCore => &["taskset", "-c", "0"],
            Setup::Pipe => &["sh", "-c", r#"cat "$0" | "$@""#],
            _ => &[],
        };
        let mut words = launcher.iter().map(Path::new).collect::<Vec<_>>();
        words.extend((row.setup == Setup::Pipe).then_some(&*files.inputs[0]));
        words.push(program);
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdout(File::create(files.output)?);
        let standard_input = [PathBuf::from("/dev/stdin")];
        let inputs = if row.setup == Setup::Pipe { &standard_input } else { files.inputs };
        let (input, files) = (&*inputs[0], &Files { inputs, ..*files });
        let cap = |flag: &str| row.cap_mib().map(|mib| [flag.to_owned(), format!("{mib}M")]);
        let cap = |flag| cap(flag).into_iter().flatten();
        match self {
            Peer::Seenit => {
                command.args(row.job.arguments()).args(inputs).args(cap("--memory"));
                command.envs((row.setup == Setup::Avx2).then_some(("SEENIT_CPU", "avx2")));
                command.arg("--temp-dir").arg(files.temp);
                command.args(row.layout().has_fields().then_some("--key=key"));
            }
            Peer::Duplicut => {
                command.arg(input).arg("-o").arg(files.output).args(cap("--memlimit"));
                command.stdout(std::process::Stdio::null());
            }
            Peer::Rling => {
                if row.cap_mib().is_some() {
                    command.args(["-f", "-T"]).arg(files.temp).args(cap("-M"));
                }
                command.arg(input).arg(files.output).stdout(std::process::Stdio::null());
            }
            Peer::Xuniq | Peer::XuniqSafe => {
                command.args((self == Peer::XuniqSafe).then_some("--safe"));
                if let Some(input) = row.input {
                    command.arg("--capacity").arg(input.distinct.to_string());
                }
                command.stdin(File::open(input)?);
            }
            Peer::DuckDb => {
                command.arg("-c").arg(sql(row, files));
            }
            Peer::Xan => {
                command.args(["dedup", "--select", "key"]).arg(input);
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
                command.args([files.temp, input, files.output]);
            }
            Peer::Csvtk => {
                command.args(["uniq", "--fields", "key"]).arg(input);
            }
            Peer::Miller => {
                command.arg(if row.layout() == Layout::Jsonl { "--jsonl" } else { "--csv" });
                command.args(["head", "-n", "1", "-g", "key"]).arg(input);
            }
            Peer::Piped(_) => {
                command = Command::new("sh");
                command.args(["-c", r#""$0" -dc "$1" | "$2" dedup --key=key"#]);
                command.args([program, input, files.seenit]).stdout(File::create(files.output)?);
            }
            Peer::Mawk => {
                command.arg("!seen[$0]++").args(inputs);
            }
        }
        Ok(command)
    }
}

/// DuckDB is fastest when it is told that keys are numbers and may print them in any order.
fn sql(row: &Row, files: &Files) -> String {
    let numbers = row.input.is_some_and(|input| input.kind.is_integer());
    let key = if numbers { "UBIGINT" } else { "VARCHAR" };
    let setting = match row.setup {
        Setup::Capped(mib) => format!("SET memory_limit = '{mib}MiB';"),
        Setup::OneCore => "SET threads = 1;".into(),
        _ => String::new(),
    };
    let [output, temp] = [files.output, files.temp].map(sql_string);
    let inputs = Vec::from_iter(files.inputs.iter().map(|input| sql_string(input))).join(",");
    let columns = format!(
        "columns = {{'date': 'DATE', 'user': 'VARCHAR', 'key': '{key}', 'city': 'VARCHAR',
            'amount': 'INTEGER', 'state': 'VARCHAR'}}"
    );
    let (source, format) = match row.layout() {
        Layout::Lines | Layout::Crlf => (
            format!(
                "read_csv([{inputs}], columns = {{'line': '{key}'}}, auto_detect = false,
                    header = false, delim = '\x01', quote = '', escape = '')"
            ),
            "csv, header false, delim '\t', quote '', escape ''",
        ),
        Layout::Csv | Layout::Quoted => {
            (format!("read_csv([{inputs}], {columns}, auto_detect = false, header = true)"), "csv")
        }
        Layout::Jsonl => (format!("read_ndjson([{inputs}], {columns})"), "json"),
    };
    let by_pattern = format!("DISTINCT ON (regexp_extract(line, '{PATTERN}', 1)) line");
    let (selection, order) = match row.job {
        _ if row.layout().has_fields() => ("DISTINCT ON (key) *", ""),
        Job::Dedup | Job::Approx | Job::Window => ("DISTINCT line", ""),
        Job::Count => ("count(DISTINCT line)", ""),
        Job::Top => ("count(*) AS n, line", "GROUP BY line ORDER BY n DESC, line LIMIT 10"),
        Job::IgnoreCase => ("DISTINCT ON (lower(line)) line", ""),
        Job::Normalize => ("DISTINCT ON (nfc_normalize(line)) line", ""),
        Job::Pattern => (&*by_pattern, ""),
    };
    format!(
        "SET preserve_insertion_order = false; SET temp_directory = {temp}; {setting}
        COPY (SELECT {selection} FROM {source} {order}) TO {output} (format {format})"
    )
}

fn sql_string(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', "''"))
}
