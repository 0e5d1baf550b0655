//! The purge, and a cleanup with nothing to do.

use std::fs;

use offboard::app::App;
use offboard::settings::Settings;
use offboard::vault::purge;
use offboard::vault::purge::Purged;
use tokio::runtime::Runtime;

use crate::results::Figure;
use crate::rig::{Rig, keep_in_clear, request_clinics, seconds, succeeds};
use crate::support::{Tenant, World};

pub fn purge(rig: &Rig) -> Vec<Figure> {
    // Three clinics of 40,000 blocks each.
    let blocks = u64::from(rig.scaled(100_000));
    let world = rig.copy(&rig.million());
    // No block is purged while its split can be undone.
    world.configure("worker.undo = '0s'");
    request_clinics(&world, 1, 3);
    world.run_once();
    world.sql(&format!(
        "UPDATE offboard.blocks SET dated_at = dated_at + shift, expires_at = expires_at + shift
         FROM (SELECT id, CASE WHEN row_number() OVER (ORDER BY id) <= {blocks} THEN interval '-100 years' ELSE interval '100 years' END AS shift
               FROM offboard.blocks) moved WHERE moved.id = blocks.id"
    ));
    keep_in_clear(&world);
    world.sql("TRUNCATE attachments, reports, appointments");
    world.sql("VACUUM FULL offboard.blocks");
    world.sql("VACUUM ANALYZE");
    rig.keep_as(world, "lapsed");

    let plain = |world: &World| {
        seconds(|| {
            world.sql("DELETE FROM offboard.in_clear v USING offboard.blocks b WHERE b.id = v.block_id AND b.expires_at <= now()")
        })
    };
    let pairs: Vec<(f64, f64)> =
        rig.pairs(|| rig.on_copy("lapsed", |world| purge_alone(world, blocks)), || rig.on_copy("lapsed", plain));
    vec![Figure::ratio("Purge 100,000 blocks, against a `DELETE` of a row for each of theirs", 1.5, &pairs, "s")]
}

/// The cleanup's purge, without its sweep and its repeat split.
fn purge_alone(world: &World, blocks: u64) -> f64 {
    let runtime = Runtime::new().unwrap();
    let app = App::new(Settings::load(Some(&world.path("offboard.toml"))).unwrap()).unwrap();
    let plan = runtime.block_on(app.plan()).unwrap();
    let mut purged = Purged::default();
    let took: f64 = seconds(|| runtime.block_on(purge::lapsed(&app, &plan, &[], &mut purged)).unwrap());
    assert_eq!(purged.blocks, blocks);
    took
}

struct Idle {
    seconds: f64,
    /// Those of the repeat split.
    statements: usize,
    rows_written: i64,
}

pub fn idle(rig: &Rig) -> Vec<Figure> {
    let few = rig.scaled(100);
    let mut template = rig.clinics(4, 10 * few + 1);
    for (first, last, name) in [(1, few, "departed_100"), (few + 1, 10 * few, "departed_1000")] {
        let world = rig.copy(&template);
        for start in (first..=last).step_by(few as usize) {
            request_clinics(&world, start, start + few - 1);
            world.run_once();
            world.sql("VACUUM ANALYZE");
        }
        world.cleanup();
        assert_eq!(world.count("offboard.departed_tenants"), i64::from(last));
        world.sql("VACUUM ANALYZE");
        template = name.to_owned();
        rig.keep_as(world, &template);
    }
    let rounds = rig.pairs(|| rig.on_copy("departed_1000", idle_cleanup), || rig.on_copy("departed_100", idle_cleanup));
    let pairs: Vec<(f64, f64)> = rounds.iter().map(|(many, few)| (many.seconds, few.seconds)).collect();
    let (many, few) = &rounds[0];
    let count = |case: &'static str, value: f64, detail: String| Figure { case, value, limit: 0.0, unit: "", detail };
    vec![
        Figure::ratio("An idle cleanup, 1,000 departed tenants against 100", 10.0, &pairs, "s"),
        count(
            "Rows that it writes, beside its own record",
            (many.rows_written - 1) as f64,
            "in the application's tables and offboard's".to_owned(),
        ),
        count(
            "Statements that its repeat split adds",
            many.statements as f64 - few.statements as f64,
            format!("{} against {}", many.statements, few.statements),
        ),
    ]
}

fn idle_cleanup(world: &World) -> Idle {
    let since = world.value("SELECT pg_current_xact_id()");
    let mut log = String::new();
    let seconds: f64 = seconds(|| {
        log = succeeds(world.command(&["cleanup"]).env("RUST_LOG", "offboard::split::statement=debug")).text()
    });
    let tables: Vec<String> = world.rows(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname IN ('public', 'offboard')",
    );
    let rows_written: i64 =
        tables.iter().map(|table| world.count(&format!("{table} WHERE xmin::text::bigint > {since}"))).sum();
    Idle { seconds, statements: log.matches("DEBUG").count(), rows_written }
}

/// A foreign key keeps half of the tombstones, and a trigger the others.
pub fn tombstones(rig: &Rig) -> Vec<Figure> {
    let staff = rig.scaled(5_000);
    let world = rig.world(
        &format!(
            "CREATE TABLE orgs (id int PRIMARY KEY, name text);
             CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, email text);
             CREATE TABLE edits (id int PRIMARY KEY, user_id int REFERENCES users);
             CREATE INDEX ON users (org_id);
             CREATE INDEX ON edits (user_id);
             CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'kept'; END $$;
             CREATE TRIGGER refuse BEFORE DELETE ON users FOR EACH ROW WHEN (OLD.id % 2 = 1) EXECUTE FUNCTION refuse();
             INSERT INTO orgs VALUES (1, 'one');
             INSERT INTO users SELECT n, 1, n || '@example.com' FROM generate_series(1, {staff}) n;
             INSERT INTO edits SELECT id, id FROM users WHERE id % 2 = 0;
             ANALYZE"
        ),
        "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name' }
         rule = [{ table = 'users', role = 'staff' }, { table = 'edits', role = 'shared', reason = 'history' }]",
    );
    world.split(Tenant("1", "one", "one"));
    let logged = || fs::metadata(world.cluster.log()).unwrap().len();
    let before = logged();
    let took = seconds(|| drop(world.cleanup()));
    assert_eq!(world.count("offboard.tombstones WHERE table_name = 'users'"), i64::from(staff));
    vec![Figure {
        case: "The server's log in a cleanup with 5,000 kept tombstones",
        value: (logged() - before) as f64,
        limit: 0.0,
        unit: " bytes",
        detail: format!("the cleanup took {took:.2} s"),
    }]
}
