//! Which node serves which hash slot.

use redis::{FromRedisValue, Value};

use super::request::SLOTS;
use crate::address::Endpoint;
use crate::{Error, Result};

/// One line of `CLUSTER SLOTS`.
pub struct Shard {
    pub slots: std::ops::RangeInclusive<usize>,
    /// The primary, then its replicas, each with its lasting id.
    pub nodes: Vec<(Endpoint, String)>,
}

/// Reads the reply that the node `asked` gave to `CLUSTER SLOTS`.
pub fn read_shards(reply: Value, asked: &Endpoint) -> Result<Vec<Shard>> {
    let read_node = |node: &Value| match node.as_sequence() {
        Some([host, port, rest @ ..]) => {
            let host: Option<String> = FromRedisValue::from_redis_value_ref(host)?;
            let id = rest.first().and_then(|id| String::from_redis_value_ref(id).ok());
            let port = u16::from_redis_value_ref(port)?;
            Ok((endpoint(&host.unwrap_or_default(), port, asked), id.unwrap_or_default()))
        }
        _ => Err(Error::StrangeReply),
    };
    let read_shard = |line: &Value| match line.as_sequence() {
        Some([Value::Int(first), Value::Int(last), nodes @ ..])
            if !nodes.is_empty() && (0..=*last).contains(first) && *last < SLOTS as i64 =>
        {
            let nodes = nodes.iter().map(read_node).collect::<Result<_>>()?;
            Ok(Shard { slots: *first as usize..=*last as usize, nodes })
        }
        _ => Err(Error::StrangeReply),
    };
    reply.as_sequence().ok_or(Error::StrangeReply)?.iter().map(read_shard).collect()
}

/// The node that a `MOVED` or an `ASK` names, as in `3999 127.0.0.1:6381`.
pub fn read_redirection(detail: &str, asked: &Endpoint) -> Option<Endpoint> {
    let (host, port) = detail.split_once(' ')?.1.rsplit_once(':')?;
    Some(endpoint(host.trim_matches(['[', ']']), port.parse().ok()?, asked))
}

/// A node that doesn't know how it is reached leaves out the host.
fn endpoint(host: &str, port: u16, asked: &Endpoint) -> Endpoint {
    Endpoint { host: if host.is_empty() { &asked.host } else { host }.into(), port }
}
