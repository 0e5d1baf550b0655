//! The servers that tests run against.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use offboard::cluster::{Cluster, server_binaries};

const FAST: [&str; 4] = ["fsync = off", "full_page_writes = off", "max_connections = 400", "shared_buffers = 64MB"];

/// The test binary's one cluster. It goes when the binary ends.
pub fn shared_cluster() -> Arc<Cluster> {
    static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(|| private_cluster(&[]));
    CLUSTER.clone()
}

/// A cluster for one test, which may stop it. Each of `settings` is a line of `postgresql.conf`.
pub fn private_cluster(settings: &[&str]) -> Arc<Cluster> {
    private_cluster_from(&server_binaries().unwrap(), settings)
}

/// The same with another version: `private_cluster_from(&tool("pg18/bin"), &[])`.
pub fn private_cluster_from(bin: &Path, settings: &[&str]) -> Arc<Cluster> {
    Arc::new(Cluster::create_from(bin, &[&FAST, settings].concat()).unwrap())
}

/// A path in `.tools`, or in the folder that `OFFBOARD_TOOLS` names: `pg14/bin`, `pg18/bin`, `minio/bin/minio` or
/// `azurite/node_modules/.bin/azurite-blob`.
pub fn tool(path: &str) -> PathBuf {
    let folder = std::env::var_os("OFFBOARD_TOOLS").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/.tools").into());
    let found = Path::new(&folder).canonicalize().map(|folder| folder.join(path));
    found.ok().filter(|path| path.exists()).unwrap_or_else(|| panic!("{path} is not installed; run `make test-all`"))
}
