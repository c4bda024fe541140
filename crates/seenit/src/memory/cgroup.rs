//! The memory limit that Linux puts on a process.

use std::path::Path;

/// The lowest memory limit on this process's groups or their parents, in either cgroup version.
/// `read` gives the text of a file.
pub fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit = |group| read(&Path::new(mount).join(group).join(file))?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_group_counts() {
        let limit_in = |groups: &str| {
            cgroup_limit(|path| {
                Some(String::from(match path.to_str()? {
                    "/proc/self/cgroup" => groups,
                    "/sys/fs/cgroup/jobs/nightly/memory.max" => "max\n",
                    "/sys/fs/cgroup/jobs/memory.max" => "500\n",
                    "/sys/fs/cgroup/memory/old/memory.limit_in_bytes" => "300\n",
                    _ => return None,
                }))
            })
        };
        assert_eq!(limit_in("0::/jobs/nightly\n"), Some(500));
        assert_eq!(limit_in("4:cpu:/jobs\n3:memory:/old\n"), Some(300));
        assert_eq!(limit_in("0::/\n"), None);
    }
}
