//! A server or a cluster: routes requests, and tries again while that may help.
//!
//! The `redis` crate's cluster client sends a command again when its reply is lost, and doesn't
//! say so. Here that is the one thing that the caller must know.

mod map;
mod node;
mod request;

use std::thread;
use std::time::{Duration, Instant};

use node::Node;
use redis::{Cmd, FromRedisValue, Value};
pub use request::{Outcome, Request, SLOTS, first_error, slot_of};

use crate::address::Endpoint;
use crate::{Address, Error, Result};

const PATIENCE: Duration = Duration::from_secs(10);
/// By default a cluster takes 15 s to give a primary up, and then a few to elect another.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(25);
/// Past the deadline, the healthy nodes still get this long to hand in their replies.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Connections to a server, or to the nodes of a cluster.
///
/// A node that stops answering is tried again for 10 s, or 25 s in a cluster, or for the address's
/// `timeout`. Errors that waiting won't mend, such as `OOM` and `READONLY`, come at once.
pub struct Server {
    address: Address,
    nodes: Vec<Node>,
    /// The node for each slot. Empty unless this is a cluster.
    owners: Vec<u16>,
    node_ids: Vec<String>,
    /// How many requests have been sent on to another node.
    pub(crate) redirections: u64,
}

/// A request that has no outcome yet.
#[derive(Clone, Copy)]
struct Errand {
    index: usize,
    /// Where an `ASK` said to go, this once.
    asked_to: Option<usize>,
}

/// Bounds the waits of one call.
#[derive(Clone, Copy)]
struct Clock {
    deadline: Instant,
    longest_wait: Duration,
}

impl Clock {
    fn wait(self) -> Duration {
        let left = self.deadline.saturating_duration_since(Instant::now());
        left.max(SHORTEST_WAIT).min(self.longest_wait)
    }
}

impl Server {
    /// Connects, and finds out whether the server is part of a cluster.
    ///
    /// # Errors
    ///
    /// If it can't be reached at the first try, or turns the user away.
    pub fn connect(address: &Address) -> Result<Self> {
        let nodes = vec![Node::new(address.first_node.clone())];
        let mut server = Self {
            address: address.clone(),
            nodes,
            owners: Vec::new(),
            node_ids: Vec::new(),
            redirections: 0,
        };
        server.learn_map(0, server.clock())?;
        Ok(server)
    }

    /// The same server, by connections of its own, which are made when they are needed.
    pub(crate) fn another(&self) -> Self {
        Self {
            address: self.address.clone(),
            nodes: self.nodes.iter().map(|node| Node::new(node.endpoint.clone())).collect(),
            owners: self.owners.clone(),
            node_ids: self.node_ids.clone(),
            redirections: 0,
        }
    }

    /// Whether the keys are spread over a cluster.
    pub(crate) fn is_cluster(&self) -> bool {
        !self.owners.is_empty()
    }

    /// How many connections have broken. After one has, a failover may have undone earlier writes.
    pub(crate) fn breaks(&self) -> u64 {
        self.nodes.iter().map(|node| node.breaks).sum()
    }

    /// Keeps to the present connections and tries nothing twice, as a `WATCH` needs.
    pub(crate) fn pin(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.is_pinned = true);
    }

    /// Words of which at least one stays the same when this server is reached by another address,
    /// restarts or fails over, and which no other server has.
    pub(crate) fn identities(&mut self) -> Vec<String> {
        let mut found = self.node_ids.clone();
        found.push(self.address.first_node.to_string());
        let name = self.address.name();
        let sections =
            ["server", "replication"].map(|part| Request::new(name, redis::cmd("INFO").arg(part)));
        // The user may have no right to INFO.
        for info in self.run(&sections).into_iter().filter_map(|info| info.read::<String>().ok()) {
            let fields = info.lines().filter_map(|line| line.split_once(':'));
            let ids = fields.filter(|(field, id)| {
                ["run_id", "master_replid", "master_replid2"].contains(field)
                    && id.contains(|digit| digit != '0')
            });
            found.extend(ids.map(|(_, id)| id.into()));
        }
        found
    }

    /// Sends one command, which may be sent twice, to the node that holds `key`.
    ///
    /// # Errors
    ///
    /// If the server fails, the reply is or holds an error, or it is no `T`.
    pub fn ask<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<T> {
        self.run(&[Request::new(key, command)]).remove(0).read()
    }

    /// As [`run`](Self::run), for requests that do no harm if they run twice.
    ///
    /// # Errors
    ///
    /// As for [`Outcome::read`], on any of them.
    pub(crate) fn ask_all<T: FromRedisValue>(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<Vec<T>> {
        self.run(&Vec::from_iter(requests)).into_iter().map(Outcome::read).collect()
    }

    /// Sends requests to their nodes side by side, and returns their outcomes in order.
    ///
    /// A request whose reply is lost is sent again, and is then [in doubt](Outcome::is_in_doubt).
    pub(crate) fn run(&mut self, requests: &[Request]) -> Vec<Outcome> {
        let (clock, mut pause) = (self.clock(), FIRST_PAUSE);
        let mut outcomes =
            vec![Outcome { reply: Ok(Value::Nil), is_in_doubt: false }; requests.len()];
        let mut errands: Vec<_> =
            (0..requests.len()).map(|index| Errand { index, asked_to: None }).collect();
        loop {
            let mut is_map_stale = false;
            for (errand, node) in
                self.try_once(requests, errands.split_off(0), &mut outcomes, clock)
            {
                let Err(error) = &mut outcomes[errand.index].reply else { continue };
                let asked_to = match error {
                    Error::Unavailable { .. } => None,
                    Error::Refused { code, detail } => {
                        let target = map::read_redirection(detail, &self.nodes[node].endpoint);
                        let asked_to = match (code.as_str(), target) {
                            ("ASK", Some(target)) => Some(self.node_at(target)),
                            ("MOVED", Some(target)) => {
                                let owner = self.node_at(target) as u16;
                                self.owners.resize(SLOTS, 0);
                                self.owners[usize::from(requests[errand.index].slot)] = owner;
                                None
                            }
                            ("CLUSTERDOWN" | "TRYAGAIN" | "LOADING" | "MASTERDOWN" | "BUSY", _) => {
                                None
                            }
                            _ => continue,
                        };
                        self.redirections += u64::from(code == "ASK" || code == "MOVED");
                        is_map_stale |= code == "CLUSTERDOWN";
                        *error = self.nodes[node].unavailable(format_args!("{code} {detail}"));
                        asked_to
                    }
                    _ => continue,
                };
                is_map_stale |= self.nodes[node].failure.is_some();
                errands.push(Errand { asked_to, ..errand });
            }
            let is_late = Instant::now() + pause + SHORTEST_WAIT >= clock.deadline;
            if errands.is_empty() || is_late || self.nodes[0].is_pinned {
                return outcomes;
            }
            thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
            if is_map_stale && self.is_cluster() {
                self.refresh_map(clock);
            }
        }
    }

    /// Writes to every node before it reads from any. Returns each errand with its node.
    fn try_once(
        &mut self,
        requests: &[Request],
        errands: Vec<Errand>,
        outcomes: &mut [Outcome],
        clock: Clock,
    ) -> Vec<(Errand, usize)> {
        let owner = |slot: u16| self.owners.get(usize::from(slot)).map_or(0, |&node| node.into());
        let routed: Vec<_> = errands
            .into_iter()
            .map(|errand| (errand, errand.asked_to.unwrap_or(owner(requests[errand.index].slot))))
            .collect();
        let mut readiness = vec![None; self.nodes.len()];
        for &(errand, node) in &routed {
            let prepare = || self.nodes[node].prepare(&self.address, || clock.wait());
            if readiness[node].get_or_insert_with(prepare).is_ok() {
                self.nodes[node].send(&requests[errand.index], errand.asked_to.is_some());
            }
        }
        self.nodes.iter_mut().for_each(Node::flush);
        for &(Errand { index, asked_to }, number) in &routed {
            let (node, outcome) = (&mut self.nodes[number], &mut outcomes[index]);
            if let Some(Err(error)) = &readiness[number] {
                outcome.reply = Err(error.clone());
                continue;
            }
            let received = node
                .set_wait(clock.wait())
                .and_then(|()| node.receive(&requests[index], asked_to.is_some()))
                .unwrap_or_else(|error| Outcome { reply: Err(error), is_in_doubt: true });
            *outcome =
                Outcome { is_in_doubt: outcome.is_in_doubt | received.is_in_doubt, ..received };
        }
        routed
    }

    fn clock(&self) -> Clock {
        let usual = if self.is_cluster() { CLUSTER_PATIENCE } else { PATIENCE };
        Clock {
            deadline: Instant::now() + self.address.timeout.unwrap_or(usual),
            longest_wait: self.address.timeout.unwrap_or(PATIENCE) / 2,
        }
    }

    fn node_at(&mut self, endpoint: Endpoint) -> usize {
        self.nodes.iter().position(|node| node.endpoint == endpoint).unwrap_or_else(|| {
            self.nodes.push(Node::new(endpoint));
            self.nodes.len() - 1
        })
    }

    /// Asks the nodes in turn, those that last failed at the end, until one answers.
    fn refresh_map(&mut self, clock: Clock) {
        let mut order: Vec<_> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&node| self.nodes[node].failure.is_some());
        let mut in_time = order.into_iter().take_while(|_| Instant::now() < clock.deadline);
        in_time.find(|&node| self.learn_map(node, clock).is_ok());
    }

    fn learn_map(&mut self, number: usize, clock: Clock) -> Result<()> {
        let node = &mut self.nodes[number];
        node.prepare(&self.address, || clock.wait())?;
        let reply = node.ask(redis::cmd("CLUSTER").arg("SLOTS"))?;
        match first_error(&reply) {
            Some(error) if matches!(error.code(), Some("NOAUTH" | "DENIED")) => return Err(error),
            // It is no cluster, or the user may not ask. Redirections then show the way.
            Some(_) => return Ok(()),
            None => {}
        }
        let shards = map::read_shards(reply, &node.endpoint)?;
        self.owners.resize(SLOTS, 0);
        for shard in shards {
            let primary = self.node_at(shard.nodes[0].0.clone());
            self.owners[shard.slots].fill(primary as u16);
            for (endpoint, id) in shard.nodes {
                self.node_at(endpoint);
                if !id.is_empty() && !self.node_ids.contains(&id) {
                    self.node_ids.push(id);
                }
            }
        }
        Ok(())
    }
}
