//! The world of `examples/clinic`; `data.sql` there says who is who.

use std::sync::Arc;

use super::{Cluster, Tenant, World, shared_cluster};

pub const SCHEMA: &str = include_str!("../../examples/clinic/schema.sql");
pub const DATA: &str = include_str!("../../examples/clinic/data.sql");
pub const FILES: &str = include_str!("../../examples/clinic/files.sql");
pub const POLICY: &str = include_str!("../../examples/clinic/policy.toml");

pub const SYSTEM: Tenant = Tenant("00000000-0000-0000-0000-000000000001", "system", "Without a clinic");
pub const PLATFORM: Tenant = Tenant("00000000-0000-0000-0000-000000000002", "platform", "Platform staff");
pub const NORTH: Tenant = Tenant("10000000-0000-0000-0000-000000000001", "north", "North Clinic");
pub const SOUTH: Tenant = Tenant("10000000-0000-0000-0000-000000000002", "south", "South Clinic");

impl World {
    /// The clinic schema, policy, rows and files.
    pub fn clinic() -> World {
        World::clinic_on(shared_cluster())
    }

    pub fn clinic_on(cluster: Arc<Cluster>) -> World {
        let world = World::on(cluster, &format!("{SCHEMA}{DATA}"), POLICY);
        world.put_clinic_files();
        world
    }

    /// Puts a file in the store for every key that a row names.
    pub fn put_clinic_files(&self) {
        self.rows(FILES).iter().for_each(|key| self.put_file(key));
    }
}

/// The key of a file in a clinic's folder: `key(NORTH, "pets/1.jpg")`.
pub fn key(clinic: Tenant, path: &str) -> String {
    format!("clinics/{}/{path}", clinic.0)
}
