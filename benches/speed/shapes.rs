//! Schemas other than the clinic's. In each, the organisation `one` leaves.

use crate::results::Figure;
use crate::rig::{Rig, Split, idle_daemon, psql, seconds, split};
use crate::support::{Tenant, World};

const TENANT: &str = "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name' }";

pub fn wide(rig: &Rig) -> Vec<Figure> {
    let rules = (0..10).map(|n| {
        let role = if n < 3 { "role = 'object'\ndate = 'created_at'\nretain = '5 years'" } else { "role = 'owned'" };
        format!(
            "[[rule]]\ntable = 't{n}_0'\n{role}\n\
             [[rule]]\ntable = ['t{n}_1', 't{n}_2', 't{n}_3']\nrole = 'follows'\nparent = 'above_id'\n"
        )
    });
    let case = "300,000 rows in 40 wide tables with uuid keys, against a script";
    vec![against_a_script(rig, case, "wide", rig.scaled(2_000), &rules.collect::<String>())]
}

pub fn heavy(rig: &Rig) -> Vec<Figure> {
    let rules = "rule = [{ table = 'contracts', role = 'object', date = 'created_at', retain = '5 years' },
                         { table = 'drafts', role = 'owned' }]";
    vec![against_a_script(rig, "2,000 rows of 100 KB, against a script", "heavy", rig.scaled(1_000), rules)]
}

/// `benches/shapes` has the data as `NAME.sql`, and the script as `NAME_by_hand.sql`.
fn against_a_script(rig: &Rig, case: &'static str, name: &str, rows: u32, rules: &str) -> Figure {
    let world = rig.world("", "");
    psql(&world, &format!("shapes/{name}.sql"), &[format!("rows={rows}")]);
    rig.keep_as(world, name);
    let ours = |world: &World| {
        (leave(world, rules), world.value("SELECT sum(size) FROM offboard.blocks").parse::<i64>().unwrap())
    };
    let theirs = |world: &World| {
        (seconds(|| psql(world, &format!("shapes/{name}_by_hand.sql"), &[])), world.count("by_hand.vault"))
    };
    let rounds = rig.pairs(|| rig.on_copy(name, ours), || rig.on_copy(name, theirs));
    assert!(rounds.iter().all(|(ours, theirs)| ours.1 == theirs.1), "the script blocks other rows");
    let pairs: Vec<_> = rounds.iter().map(|(ours, theirs)| (ours.0.seconds, theirs.0)).collect();
    let mut figure = Figure::ratio(case, 1.0, &pairs, "s");
    figure.detail +=
        &format!("; {:.0} MB in the daemon", rounds.iter().map(|(ours, _)| ours.0.peak_megabytes).fold(0.0, f64::max));
    figure
}

fn leave(world: &World, rules: &str) -> Split {
    world.set_policy(&format!("{TENANT}\n{rules}"));
    let key = world.value("SELECT id FROM orgs WHERE name = 'one'");
    split(world, idle_daemon(world), || _ = world.request(Tenant(&key, "one", "one")))
}

/// A neighbour's row holds the last link, and each link holds one of the other table.
pub fn chain(rig: &Rig) -> Vec<Figure> {
    let [long, short] = [2_000, 200].map(|links| {
        let (world, name, pairs) = (rig.world("", ""), format!("chain_{links}"), rig.scaled(links / 2));
        psql(&world, "shapes/chain.sql", &[format!("pairs={pairs}")]);
        rig.keep_as(world, &name);
        move || {
            let world = rig.copy(&name);
            let split = leave(&world, "rule = [{ table = ['offers', 'replies'], role = 'owned' }]").seconds;
            let cleanup = seconds(|| drop(world.cleanup()));
            assert_eq!(world.count("offers") + world.count("replies"), i64::from(2 * pairs + 1));
            (split, cleanup)
        }
    });
    let (splits, cleanups): (Vec<_>, Vec<_>) =
        rig.pairs(long, short).into_iter().map(|(long, short)| ((long.0, short.0), (long.1, short.1))).unzip();
    vec![
        Figure::ratio("A chain of 2,000 held rows in two tables, against 200", 12.0, &splits, "s"),
        Figure::ratio("A cleanup after it", 12.0, &cleanups, "s"),
    ]
}

pub fn counted(rig: &Rig) -> Vec<Figure> {
    let (world, boards) = (rig.world("", ""), rig.scaled(100_000));
    psql(&world, "shapes/counted.sql", &[format!("boards={boards}")]);
    rig.keep_as(world, "counted");
    let rules =
        "rule = [{ table = 'boards', role = 'owned' }, { table = 'cards', role = 'follows', parent = 'board_id' }]";
    let round = |world: &World| {
        let split = leave(world, rules).seconds;
        let undo = seconds(|| drop(world.run(&["undo", "1", "--reason", "the benchmark"]).ok()));
        assert_eq!(world.count("boards WHERE cards = 5"), i64::from(boards));
        (undo, split)
    };
    let pairs: Vec<_> = (0..rig.rounds).map(|_| rig.on_copy("counted", round)).collect();
    vec![Figure::ratio("Undo 120,000 rows under a counter trigger, against their split", 2.0, &pairs, "s")]
}
