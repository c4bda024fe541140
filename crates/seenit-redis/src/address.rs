//! Where a shared set lives, and how to get in.

use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt, fs};

use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, TlsCertificates,
};

use crate::{Error, Result};

const SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];
const FORM: &str = "expected redis://[USER:PASSWORD@]HOST[:PORT][/DB]#NAME, with any of @ / ? # % \
                    in the password percent-encoded";

/// `redis://[user:password@]host[:port][/db][?option=value&...]#name`, or `rediss://` for TLS.
///
/// The name is a key on the server, taken as it is written. With no password, that in
/// `REDISCLI_AUTH` is used. Neither `Display` nor `Debug` shows it.
///
/// | Option | Meaning |
/// | --- | --- |
/// | `timeout=30s` | How long to go on trying when a server stops answering |
/// | `cacert=FILE` | The authorities to trust, in place of the system's |
/// | `cert=FILE`, `key=FILE` | The client's certificate and its key |
///
/// ```
/// let address: seenit_redis::Address = "redis://ann:secret@cache/2#urls".parse()?;
/// assert_eq!(address.to_string(), "redis://cache:6379/2#urls");
/// # Ok::<(), seenit_redis::Error>(())
/// ```
#[derive(Clone)]
pub struct Address {
    info: ConnectionInfo,
    pub(crate) first_node: Endpoint,
    pub(crate) timeout: Option<Duration>,
    name: String,
}

/// One server process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Endpoint { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

fn bad(why: impl ToString) -> Error {
    Error::BadAddress(why.to_string())
}

impl Address {
    /// Whether the text is meant as an address, right or wrong, and not as a file's name.
    pub fn is_meant(text: &[u8]) -> bool {
        let scheme = text.split(|&byte| byte == b':').next().unwrap_or_default();
        SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known.as_bytes()))
            && text[scheme.len()..].starts_with(b":/")
    }

    /// The set's key.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The database's number.
    pub fn database(&self) -> i64 {
        self.info.redis_settings().db()
    }

    /// A client for any node, with this address's credentials.
    pub(crate) fn client(&self, node: &Endpoint) -> redis::RedisResult<Client> {
        let mut addr = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut addr
        {
            (*host, *port) = (node.host.clone(), node.port);
        }
        Client::open(self.info.clone().set_addr(addr))
    }
}

#[derive(Default)]
struct Options {
    timeout: Option<Duration>,
    cacert: Option<Vec<u8>>,
    cert: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

impl Options {
    fn set(&mut self, option: &str, value: &str) -> Result<()> {
        let read = || fs::read(value).map_err(|cause| bad(format!("{option}={value}: {cause}")));
        match option {
            "cacert" => self.cacert = Some(read()?),
            "cert" => self.cert = Some(read()?),
            "key" => self.key = Some(read()?),
            "timeout" => {
                let allowed = Duration::from_millis(100)..=Duration::from_secs(86_400);
                let time = humantime::parse_duration(value).ok().filter(|t| allowed.contains(t));
                self.timeout = Some(time.ok_or(bad("timeout is from 100ms to 24h, such as 30s"))?);
            }
            _ => return Err(bad("the options are timeout, cacert, cert and key")),
        }
        Ok(())
    }

    fn secure(self, info: ConnectionInfo) -> Result<ConnectionInfo> {
        let client_tls = match (self.cert, self.key) {
            (None, None) if self.cacert.is_none() => return Ok(info),
            _ if matches!(info.addr(), ConnectionAddr::Tcp(..)) => {
                return Err(bad("certificates need rediss://"));
            }
            (None, None) => None,
            (Some(client_cert), Some(client_key)) => {
                Some(ClientTlsConfig { client_cert, client_key })
            }
            _ => return Err(bad("cert and key go together")),
        };
        let certificates = TlsCertificates { client_tls, root_cert: self.cacert };
        Ok(Client::build_with_tls(info, certificates).map_err(bad)?.get_connection_info().clone())
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (server, name) = text.split_once('#').unwrap_or((text, ""));
        let mut url = redis::parse_redis_url(server).ok_or(bad(FORM))?;
        // A bare # in a password would turn its start into a host, and its end into the name.
        if !SCHEMES.contains(&url.scheme()) || name.contains('@') && url.path().len() < 2 {
            return Err(bad(FORM));
        }
        let mut options = Options::default();
        url.query_pairs().try_for_each(|(option, value)| options.set(&option, &value))?;
        url.set_query(None);
        let info = url.into_connection_info().map_err(|_| bad(FORM))?;
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) =
            info.addr().clone()
        else {
            return Err(bad(FORM));
        };
        if name.is_empty() {
            return Err(bad("it must end with # and the set's name"));
        }

        let mut login = info.redis_settings().clone().set_skip_set_lib_name();
        if login.password().is_none() {
            match env::var("REDISCLI_AUTH").ok().filter(|password| !password.is_empty()) {
                Some(password) => login = login.set_password(password),
                // Without AUTH, the work would be done as the default user.
                None if login.username().is_some() => login = login.set_password(""),
                None => {}
            }
        }
        let info = info
            .set_redis_settings(login)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let (first_node, timeout) = (Endpoint { host, port }, options.timeout);
        Ok(Self { info: options.secure(info)?, first_node, timeout, name: name.into() })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = matches!(self.info.addr(), ConnectionAddr::Tcp(..));
        let scheme = if is_plain { "redis" } else { "rediss" };
        write!(f, "{scheme}://{}/{}#{}", self.first_node, self.database(), self.name)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_show_without_their_credentials() {
        for (text, shown) in [
            ("redis://h#a", "redis://h:6379/0#a"),
            ("REDIS://u:hunter2@h:1/3?timeout=2s#{a} b%20#", "redis://h:1/3#{a} b%20#"),
            ("valkeys://:hunter2@[::1]/0#a@b", "rediss://[::1]:6379/0#a@b"),
            ("redis://:hun@ter2@h/#名", "redis://h:6379/0#名"),
        ] {
            assert!(Address::is_meant(text.as_bytes()));
            assert_eq!(format!("{:?}", text.parse::<Address>().unwrap()), shown);
        }
        assert!(!Address::is_meant(b"redis") && !Address::is_meant(b"redis:old.seen"));
    }

    #[test]
    fn a_bad_address_is_never_quoted() {
        for text in [
            "redis://:hunter2@h",
            "redis://:hunter2@h/x#a",
            "redis://:hunter2@h:99999#a",
            "redis://u:1#hunter2@h/0#a",
            "redis://u:1/hunter2@h/0#a",
            "redis://u:1?hunter2@h/0#a",
            "redis://h?password=hunter2#a",
            "redis://h?timeout=hunter2#a",
            "redis:/:hunter2@h#a",
        ] {
            let error = text.parse::<Address>().unwrap_err();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
