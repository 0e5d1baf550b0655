//! One test's database, policy, settings and store.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use chrono::{Timelike, Utc};
use serde_json::Value;
use tempfile::TempDir;
use uuid::Uuid;

use super::{Background, Cluster, Output, Session, literal, offboard, shared_cluster};

const VAULT: &str = "offboard-vault/";
/// The same in every world, so that one can start from a copy of another's database.
pub const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// What a request names: the id, the name and the display name.
#[derive(Clone, Copy, Debug)]
pub struct Tenant<'a>(pub &'a str, pub &'a str, pub &'a str);

/// Derefs to a superuser's [`Session`], for `sql`, `rows`, `value`, `ids`, `connect` and `barrier`.
pub struct World {
    session: Session,
    folder: TempDir,
    pub database: String,
    pub cluster: Arc<Cluster>,
}

impl World {
    /// A new database with `schema` and offboard's own tables, `policy.toml`, `offboard.toml`, a key and an empty store.
    pub fn new(schema: &str, policy: &str) -> World {
        World::on(shared_cluster(), schema, policy)
    }

    pub fn on(cluster: Arc<Cluster>, schema: &str, policy: &str) -> World {
        let world = World::unmigrated_on(cluster, schema, policy);
        let mut conn = offboard::db::Connector::new(&world.url(), None).unwrap().open().unwrap();
        offboard::db::migrate::run(&mut conn).unwrap();
        offboard::seal::record::put_to_use(&mut conn, &world.seal()).unwrap();
        world
    }

    /// With no `offboard` schema.
    pub fn unmigrated(schema: &str, policy: &str) -> World {
        World::unmigrated_on(shared_cluster(), schema, policy)
    }

    pub fn unmigrated_on(cluster: Arc<Cluster>, schema: &str, policy: &str) -> World {
        let database = format!("test_{}", &Uuid::new_v4().simple().to_string()[..12]);
        Session::open(&cluster.url("postgres")).sql(&format!("CREATE DATABASE {database} TEMPLATE template0"));
        let folder = TempDir::new_in(cluster.folder()).unwrap();
        let world = World { session: Session::open(&cluster.url(&database)), folder, database, cluster };
        if !schema.trim().is_empty() {
            world.connect().sql(schema);
        }
        fs::create_dir(world.store()).unwrap();
        world.set_policy(policy);
        world.write("offboard.key", KEY);
        let store = url::Url::from_file_path(world.store()).unwrap();
        world.write("offboard.toml", &format!("database.url = '{}'\nstores.default.url = '{store}'", world.url()));
        world.configure("worker.poll = '100ms'\nworker.undo = '0s'");
        // Other tests write to the same server, which must not count as a busy application.
        world.configure("worker.connections = 2");
        // Half a day away, so that a daemon's only cleanup is its first, at whatever time the tests run.
        world.configure(&format!("cleanup.schedule = '0 {} * * *'", (Utc::now().hour() + 12) % 24));
        // Apart, so that a test can take the files' store away and still have rows split.
        fs::create_dir(world.path("ledger")).unwrap();
        world.configure("ledger.store = 'ledger'\nstores.ledger.url = 'file:ledger'");
        world
    }

    pub fn seal(&self) -> offboard::seal::Seal {
        offboard::seal::Seal::new(&KEY.parse().unwrap()).unwrap()
    }

    pub fn url(&self) -> String {
        self.cluster.url(&self.database)
    }

    /// Creates a role that can log in and no more, and returns its name and URL. Its password is `secret-NAME`.
    pub fn create_role(&self, stem: &str) -> (String, String) {
        let name = format!("{stem}_{}", self.database);
        self.sql(&format!("CREATE ROLE {name} LOGIN PASSWORD 'secret-{name}'"));
        let url = format!("postgres://{name}:secret-{name}@127.0.0.1:{}/{}", self.cluster.port(), self.database);
        (name, url)
    }

    /// The folder of the settings, in which commands run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Replaces a file in one step, since a daemon may be reading it.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.path(".draft"), text).unwrap();
        fs::rename(self.path(".draft"), &path).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Merges TOML into the settings: `w.configure("worker.max_per_hour = 1")`.
    pub fn configure(&self, toml: &str) {
        let mut settings: toml::Table = self.read("offboard.toml").parse().unwrap();
        merge(&mut settings, toml.parse().unwrap());
        self.write("offboard.toml", &settings.to_string());
    }

    /// Leaves a setting of `[worker]` to the product's default.
    pub fn unset(&self, key: &str) {
        let mut settings: toml::Table = self.read("offboard.toml").parse().unwrap();
        settings["worker"].as_table_mut().unwrap().remove(key);
        self.write("offboard.toml", &settings.to_string());
    }

    pub fn set_policy(&self, policy: &str) {
        self.write("policy.toml", policy);
    }

    /// Replaces the first `from` in the policy.
    #[track_caller]
    pub fn edit_policy(&self, from: &str, to: &str) {
        let policy = self.read("policy.toml");
        assert!(policy.contains(from), "the policy has no {from:?}");
        self.set_policy(&policy.replacen(from, to, 1));
    }

    pub fn store(&self) -> PathBuf {
        self.path("store")
    }

    /// Puts a file in the store, with its own key as its content.
    pub fn put_file(&self, key: &str) {
        self.write(&format!("store/{key}"), key);
    }

    /// The store's sorted keys, the vault's included, and not the ledger's.
    pub fn all_files(&self) -> Vec<String> {
        let store = self.store();
        let entries = walkdir::WalkDir::new(&store).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let keys = entries.map(|entry| entry.path().strip_prefix(&store).unwrap().to_str().unwrap().to_owned());
        sorted(keys.filter(|key| !key.contains("offboard-ledger/")))
    }

    /// Has the stores serve this database under `url` too, as `ledger accept` would, but with no entry.
    pub fn also_serve(&self, url: &str) {
        let load = || offboard::settings::Settings::load(Some(&self.path("offboard.toml"))).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _inside = runtime.enter();
        let mut app = offboard::app::App::new(load()).unwrap();
        for url in [&self.url(), url] {
            let mut settings = load();
            settings.database.url = url.into();
            app.settings = Arc::new(settings);
            offboard::ledger::serve(&app, None).unwrap();
        }
    }

    /// The store's sorted keys outside the vault and the journal.
    pub fn files(&self) -> Vec<String> {
        self.all_files()
            .into_iter()
            .filter(|key| !key.starts_with(VAULT) && !key.starts_with("offboard-undo/"))
            .collect()
    }

    /// The sorted contents of the vault's files, which after `put_file` are their former keys.
    pub fn vault_files(&self) -> Vec<String> {
        let copies = self.all_files().into_iter().filter(|key| key.starts_with(VAULT) && !key.ends_with(".about"));
        sorted(copies.map(|key| self.read(&format!("store/{key}"))))
    }

    /// The binary in this world's folder, for [`Output::of`] or [`Background::start`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = offboard(args);
        command.current_dir(self.folder());
        command
    }

    /// `w.run(&["cleanup"]).ok()`, or `.exits(1).says("approve")`.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// Runs a command with `--json`, and expects success.
    #[track_caller]
    pub fn run_json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).ok().json()
    }

    #[track_caller]
    pub fn run_once(&self) -> Output {
        self.run(&["run", "--once"]).ok()
    }

    #[track_caller]
    pub fn cleanup(&self) -> Output {
        self.run(&["cleanup"]).ok()
    }

    pub fn daemon(&self) -> Background {
        Background::start(&mut self.command(&["run"]))
    }

    /// Inserts a request as the application would, and returns its id.
    #[track_caller]
    pub fn request(&self, Tenant(id, name, display_name): Tenant) -> i64 {
        let values = [id, name, display_name].map(literal).join(", ");
        let insert = "INSERT INTO offboard.decommission_requests (tenant_id, tenant_name, display_name)";
        self.value(&format!("{insert} VALUES ({values}) RETURNING id")).parse().unwrap()
    }

    /// Requests, runs, and expects `done`. It approves the doubts that many an awkward world raises; `doubts` tests those.
    #[track_caller]
    pub fn split(&self, tenant: Tenant) -> i64 {
        self.finish_past_doubts(self.request(tenant))
    }

    #[track_caller]
    pub fn finish_past_doubts(&self, request: i64) -> i64 {
        let mut output = self.run_once();
        let doubted = format!(
            "SELECT DISTINCT doubt ->> 'tenant' FROM offboard.doubts WHERE request_id = {request} AND approved_at IS NULL"
        );
        while let Some(key) = self.rows(&doubted).pop() {
            self.run(&["approve", &format!("tenant:{key}"), "--yes"]).ok();
            output = self.run_once();
        }
        assert_eq!(self.state(request), "done", "{}\n{}", self.error(request), output.text());
        request
    }

    pub fn state(&self, request: i64) -> String {
        self.value(&about(request, "state"))
    }

    /// Empty if there is none.
    pub fn error(&self, request: i64) -> String {
        self.value(&about(request, "coalesce(error, '')"))
    }

    pub fn receipt(&self, request: i64) -> Value {
        self.json(&about(request, "coalesce(receipt, 'null')"))
    }

    #[track_caller]
    pub fn wait_for_state(&self, request: i64, state: &str) {
        self.wait_for_rows(&about(request, "state"), &[state]);
    }

    /// Every block, as `pets 3`.
    pub fn blocks(&self) -> Vec<String> {
        self.rows("SELECT object_table || ' ' || object_key FROM offboard.blocks ORDER BY 1")
    }

    /// Moves the dates of the blocks that match `condition` so that they expire `from_now`, such as `-1 minute`.
    /// A rule with `from = "year-end"` rounds the date up again; use `lapse_all` for those.
    pub fn expire_in(&self, condition: &str, from_now: &str) {
        // Years differ in length, so the date is moved by the calendar.
        self.sql(&format!(
            "UPDATE offboard.blocks SET expires_at = now() + interval '{from_now}',
                 dated_at = now() + interval '{from_now}' - age(expires_at, dated_at) WHERE {condition}"
        ));
    }

    /// As if a century had passed for every block.
    pub fn lapse_all(&self) {
        self.sql(
            "UPDATE offboard.blocks
             SET dated_at = dated_at - interval '100 years', expires_at = expires_at - interval '100 years'",
        );
    }
}

impl Deref for World {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for World {
    /// Hundreds of databases would fill a small disk. The server may be stopped, so errors are let pass.
    fn drop(&mut self) {
        use diesel::connection::SimpleConnection;
        use diesel::{Connection, PgConnection};
        if let Ok(mut conn) = PgConnection::establish(&self.cluster.url("postgres")) {
            let _ = conn.batch_execute(&format!("DROP DATABASE {} WITH (FORCE)", self.database));
        }
    }
}

fn about(request: i64, expression: &str) -> String {
    format!("SELECT {expression} FROM offboard.decommission_requests WHERE id = {request}")
}

fn sorted(items: impl Iterator<Item = String>) -> Vec<String> {
    itertools::sorted(items).collect()
}

fn merge(into: &mut toml::Table, from: toml::Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => merge(old, new),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}
