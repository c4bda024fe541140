//! A cluster of three primaries.

use crate::{Module, Server, eventually};

const OPTIONS: &str = "--cluster-enabled yes --cluster-port NEXT_PORT --repl-diskless-sync-delay 0";

/// Three primaries with even shares of the slots, and perhaps a replica for each.
pub struct Cluster {
    /// The primaries at the start, then their replicas in the same order.
    pub nodes: Vec<Server>,
}

impl Cluster {
    /// Starts the nodes, and waits until they agree.
    pub fn start(module: Module, has_replicas: bool) -> Self {
        let count = if has_replicas { 6 } else { 3 };
        let nodes: Vec<_> = (0..count).map(|_| Server::start_with(module, OPTIONS)).collect();
        for (node, slots) in nodes.iter().zip(["0 5460", "5461 10922", "10923 16383"]) {
            node.run(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        }
        for (epoch, node) in (1..).zip(&nodes) {
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
        }
        for (number, node) in nodes.iter().enumerate() {
            for Server { port, .. } in &nodes[..number] {
                node.run(&format!("CLUSTER MEET 127.0.0.1 {port} {}", port + 1));
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[3..]) {
            eventually(|| {
                replica.try_ask::<()>(&format!("CLUSTER REPLICATE {}", id_of(primary))).is_ok()
            });
        }
        for node in &nodes {
            eventually(|| node.ask::<String>("CLUSTER INFO").contains("cluster_state:ok"));
            eventually(|| {
                node.ask::<String>("CLUSTER NODES").matches("slave").count() == count - 3
            });
        }
        nodes[3..]
            .iter()
            .for_each(|replica| eventually(|| replica.info("master_link_status") == "up"));
        Self { nodes }
    }

    /// Moves a slot between two nodes. `pause` runs before its keys move, and again before the
    /// cluster is told that they have.
    pub fn move_slot(&self, slot: u16, from: usize, to: usize, pause: impl Fn()) {
        let (from, to) = (&self.nodes[from], &self.nodes[to]);
        to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id_of(from)));
        from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id_of(to)));
        pause();
        for key in from.ask::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1000")) {
            from.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000", to.port));
        }
        pause();
        for node in [to, from] {
            node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id_of(to)));
        }
    }
}

fn id_of(node: &Server) -> String {
    node.ask("CLUSTER MYID")
}
