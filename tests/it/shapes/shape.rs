//! What every shape is put through.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Tenant, World};

pub const ACME: Tenant = Tenant("1", "acme", "acme");
pub const BETA: Tenant = Tenant("2", "beta", "beta");
pub const GAMMA: Tenant = Tenant("3", "gamma", "gamma");

const ORGS: &str = "CREATE TABLE orgs (id int PRIMARY KEY, name text);
    INSERT INTO orgs VALUES (0, 'system'), (1, 'acme'), (2, 'beta'), (3, 'gamma');";
const TENANT: &str = "table = 'orgs'\ncolumn = 'org_id'\nname = 'name'\ndisplay_name = 'name'\nsystem = '0'";

/// The usual tenants: `orgs` 1 to 3, and 0 as the system tenant. `policy` goes on from inside `[tenant]`.
pub fn with_orgs(schema: &str, policy: &str) -> World {
    World::new(&format!("{ORGS}{schema}"), &format!("[tenant]\n{TENANT}\n{policy}"))
}

/// Two copies of a database, one split whole and one a row at a time with a journal, which must stay alike.
/// Derefs to the first.
pub struct Shape([World; 2]);

impl Shape {
    /// See [`with_orgs`].
    pub fn new(schema: &str, policy: &str) -> Shape {
        Shape::of(|| with_orgs(schema, policy))
    }

    pub fn of(world: impl Fn() -> World) -> Shape {
        Shape([world(), world()]).in_chunks_of(1)
    }

    pub fn in_chunks_of(self, rows: u32) -> Shape {
        self.0[1].configure(&format!("worker.rows_per_transaction = {rows}"));
        self
    }

    pub fn each(&self, act: impl Fn(&World)) {
        self.0.iter().for_each(act);
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.each(|world| world.sql(sql));
    }

    /// Splits a tenant and returns the receipt. It equals the plan, all that remains has a reason, and a
    /// cleanup finds nothing more to do.
    #[track_caller]
    pub fn leave(&self, tenant: Tenant) -> Value {
        let receipt = self.split(tenant);
        self.each(assert_cleanup_is_idle);
        receipt
    }

    /// As `leave`, where the next cleanup does have work.
    #[track_caller]
    pub fn split(&self, tenant: Tenant) -> Value {
        let [whole, chunked] = [split_as_planned(&self.0[0], tenant), split_with_a_journal(&self.0[1], tenant)];
        assert_eq!(chunked["swept"], whole["swept"]);
        assert_eq!(chunked["tables"], whole["tables"]);
        self.assert_alike();
        self.each(|world| drop(world.run(&["verify", tenant.0]).ok()));
        whole
    }

    /// Cleans up. After that all that remains has a reason, and a second cleanup changes nothing.
    #[track_caller]
    pub fn cleanup(&self) {
        for world in &self.0 {
            world.cleanup();
            for tenant in world.rows("SELECT tenant_id FROM offboard.departed_tenants") {
                world.run(&["verify", &tenant]).ok();
            }
            assert_cleanup_is_idle(world);
        }
        self.assert_alike();
    }

    /// Cleans up after every block has lapsed.
    #[track_caller]
    pub fn a_century_later(&self) {
        self.each(World::lapse_all);
        self.cleanup();
        assert_eq!(self.count("offboard.vault"), 0);
    }

    /// Each blocked row, as `BLOCK: TABLE FIRST-COLUMN`.
    pub fn vault(&self) -> Vec<String> {
        self.open_vault();
        self.rows(&format!(
            "SELECT {BLOCK} || ': ' || table_name || ' ' || fields[1] COLLATE \"C\" FROM {VAULT} ORDER BY 1"
        ))
    }

    /// Each block, as `BLOCK|EXPIRY` in UTC.
    pub fn expiries(&self) -> Vec<String> {
        self.rows(&format!("SELECT {BLOCK}, (expires_at AT TIME ZONE 'UTC')::text FROM offboard.blocks ORDER BY 1"))
    }

    #[track_caller]
    fn assert_alike(&self) {
        // The two are split moments apart, and midnight may fall between. These days end far from now.
        let start = self.value("SELECT now() - interval '12 hours'");
        let day = format!("date_bin('1 day', expires_at, timestamptz '{start}')");
        let [whole, chunked] = self.0.each_ref().map(|world| {
            let mut all = world.app_snapshot();
            // Anonymising may write random values.
            for table in world
                .rows("SELECT table_name FROM offboard.tombstones UNION SELECT table_name FROM offboard.entries WHERE is_wiped")
            {
                let rows = all.0.entry(format!("public.{table}")).or_default();
                rows.iter_mut().for_each(|row| row.truncate(row.find(',').unwrap_or(row.len())));
            }
            world.open_vault();
            let vault =
                format!("SELECT concat_ws(' ', {BLOCK}, {day}, table_name, fields) FROM {VAULT} ORDER BY 1");
            all.0.insert("vault".to_owned(), world.rows(&vault));
            // A copy's name is random.
            all.0.insert("files".to_owned(), world.files());
            all.0.insert("copies".to_owned(), world.vault_files());
            all
        });
        chunked.assert_same(&whole);
    }
}

/// A block of a table without a key is named by a number, which is left out.
const BLOCK: &str = "object_table || ' ' || regexp_replace(object_key, '^#.*', '#')";
const VAULT: &str = "pg_temp.vault JOIN offboard.blocks b ON b.id = block_id JOIN offboard.shapes s ON s.id = shape_id";

impl Deref for Shape {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0[0]
    }
}

/// Splits a tenant, and returns the receipt, which must be what `plan` foretold.
#[track_caller]
pub fn split_as_planned(world: &World, tenant: Tenant) -> Value {
    let shared = |all: Value| json!({ "tables": all["tables"], "blocks": all["blocks"]["count"], "held": all["held"] });
    let planned = shared(world.run_json(&["plan", tenant.0]));
    let receipt = world.receipt(world.split(tenant));
    assert_eq!(shared(receipt.clone()), planned, "the receipt differs from the plan");
    receipt
}

/// The same under the product's own window, which is then closed.
#[track_caller]
fn split_with_a_journal(world: &World, tenant: Tenant) -> Value {
    world.configure("worker.undo = '7 days'");
    let receipt = split_as_planned(world, tenant);
    world.run(&["finalise", &world.value("SELECT request_id FROM offboard.undo_windows")]).ok();
    world.configure("worker.undo = '0s'");
    receipt
}

#[track_caller]
pub fn assert_cleanup_is_idle(world: &World) {
    // The note of what keeps a tombstone may be brought up to date.
    let state = || {
        let mut all = world.snapshot().without(&[
            "offboard.cleanups",
            "offboard.audit_log",
            "offboard.marks",
            "offboard.searches",
        ]);
        let tombstones = world.rows("SELECT id, marks, signature, revived_at FROM offboard.tombstones ORDER BY id");
        all.0.insert("offboard.tombstones".to_owned(), tombstones);
        all
    };
    let before = state();
    world.cleanup();
    state().assert_same(&before);
}

/// The request fails and leaves the application's rows as they were. Returns its error.
#[track_caller]
pub fn fails_whole(world: &World, tenant: Tenant) -> String {
    let (before, request) = (world.app_snapshot(), world.request(tenant));
    world.run(&["run", "--once"]);
    assert_eq!(world.state(request), "failed", "{}", world.error(request));
    world.app_snapshot().assert_same(&before);
    assert_eq!(world.count("offboard.vault"), 0);
    world.error(request)
}

/// Policy text: one `[[rule]]`, whose further keys are separated by `; `.
pub fn rule(table: &str, role: &str, keys: &str) -> String {
    format!("\n[[rule]]\ntable = '{table}'\nrole = '{role}'\n{}\n", keys.replace("; ", "\n"))
}

/// Policy text: one `[[reference]]`.
pub fn reference(from: &str, to: &str) -> String {
    format!("\n[[reference]]\nfrom = {from:?}\nto = {to:?}\n")
}
