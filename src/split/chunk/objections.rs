//! What a chunk asks of other rows once it has locked its own. Each statement selects the units to spare.

use itertools::Itertools;

use super::{Chunk, ownership, parting};
use crate::plan::needs::has_needs;
use crate::plan::tombstones::is_tombstone;
use crate::plan::work::{copied, copy_name};
use crate::plan::{Link, Plan, Table};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::{Binder, Rows, UNIT};
use crate::split::statement::Statement;
use crate::sql::{self, Condition};

/// One that `relies_on_keys` does not ask what a foreign key will: the database then refuses the chunk instead.
pub fn all(chunk: &Chunk, relies_on_keys: bool) -> Vec<Statement> {
    let plan = chunk.reach.plan;
    // A trigger may take a late row away before the key is checked.
    let relies_on_keys = relies_on_keys && chunk.packs.iter().all(|pack| pack.table.relation.triggers.is_empty());
    let mut statements = Vec::new();
    for pack in &chunk.packs {
        statements.extend(ownership::no_longer_theirs(plan, pack));
        statements.extend(needed(plan, pack));
        statements.extend(parting::all(chunk, pack));
        let is_checked = |link: &Link| relies_on_keys && link.refuses() && Fate::GOING.contains(&pack.fate());
        let unchecked = plan.links_of(&pack.table.incoming).filter(|link| !is_checked(link));
        statements.extend(unchecked.filter_map(|link| referred_to(chunk, pack, link)));
    }
    statements.extend(chunk.blocks.map(changed_blocks));
    statements
}

/// Another tenant's rows that refer to these may have been blocked meanwhile.
fn needed(plan: &Plan, pack: &Placed) -> Option<Statement> {
    let is_needed = plan.is_needed(pack.table, copied("ob_w"), false);
    let is_lost = pack.fate() == Fate::Delete || (pack.fate() == Fate::Anonymise && pack.rule.role() == Role::Part);
    (is_lost && !is_needed.is_never()).then(|| {
        let binder = Binder::default();
        let targets = plan.links_of(&pack.table.incoming).flat_map(|link| &link.targets).map(copy_name).collect_vec();
        let columns = targets.iter().map(String::as_str).chain([UNIT]).collect_vec();
        let sql = format!(
            "SELECT DISTINCT {UNIT} FROM {} WHERE {} AND {is_needed}",
            pack.rows(&binder, &columns),
            has_needs(pack.table)
        );
        binder.statement(format!("check what blocked rows need of {}", pack.table.name()), sql)
    })
}

/// Rows that a row outside the chunk refers to, which the chunk would take with it, orphan or drag along.
fn referred_to(chunk: &Chunk, pack: &Placed, link: &Link) -> Option<Statement> {
    let (reach, child) = (chunk.reach, chunk.reach.ends(link).0);
    let mut leaving = releasing(chunk, link);
    let mut holds = sql::not(child.under(|rule| reach.detach(rule, link).is_some()));
    match pack.fate() {
        Fate::Block | Fate::Delete => {}
        Fate::Move if reach.plan.is_tied(link) => leaving.extend(chunk.of(child, &[Fate::Move])),
        // A part is wiped only while tombstones and its own followers are all that have it.
        Fate::Anonymise if pack.rule.role() == Role::Part => {
            leaving.extend(chunk.of(child, &[Fate::Anonymise]));
            let is_spent = child.has_tombstones().then(|| is_tombstone(child));
            let follows = child.under(|rule| rule.role().follows() && rule.parents.contains(&link.id));
            holds = sql::not(sql::any![follows, is_spent]);
        }
        _ => return None,
    }
    (!holds.is_never()).then(|| {
        let binder = Binder::showing_size(!reach.plan.is_indexed(link));
        let sql = format!(
            "SELECT DISTINCT ob_p.{UNIT} FROM ({}) ob_p JOIN {} ob_r ON {}",
            binder.select(&pack.pack.rows, link.targets.iter().map(copy_name).chain([UNIT.to_owned()])),
            reach.plan.referrers(link, sql::all![is_none_of(&binder, child, &leaving), holds]),
            link.each().joins(copied("ob_r"), copied("ob_p")),
        );
        binder.statement(format!("check what refers through {}", link.name), sql)
    })
}

/// The packs of the link's child that no longer use it after the chunk.
pub fn releasing<'a>(chunk: &Chunk<'a>, link: &Link) -> Vec<Placed<'a>> {
    let releases =
        |pack: &Placed| pack.table.id == link.child && chunk.reach.releasing(pack.rule, link).contains(&pack.fate());
    chunk.packs.iter().copied().filter(releases).collect()
}

/// True for a row of `table` that is in none of `packs`. NOT IN is always answered from a hash table.
pub fn is_none_of(binder: &Binder, table: &Table, packs: &[Placed]) -> Condition {
    let identity = table.identity();
    let keys = packs
        .iter()
        .map(|pack| binder.select(&pack.pack.rows, identity.iter().map(|part| &part.copy)))
        .join(" UNION ALL ");
    if keys.is_empty() {
        Condition::Always
    } else {
        format!("({}) NOT IN ({keys})", identity.iter().map(|part| &part.source).join(", ")).into()
    }
}

/// A block to be joined may have been restored or purged, and another tenant may have begun one for the same object.
fn changed_blocks(blocks: &Rows) -> Statement {
    let binder = Binder::default();
    let sql = format!(
        "SELECT DISTINCT {UNIT} FROM ({}) ob_n WHERE CASE WHEN is_new \
         THEN EXISTS (SELECT FROM offboard.blocks ob_b WHERE ob_b.awaits_object AND ob_b.object_key = ob_n.object_key AND ob_b.object_table = ob_n.object_table) \
         ELSE NOT EXISTS (SELECT FROM offboard.blocks ob_b WHERE ob_b.id = ob_n.id) END",
        binder.select(blocks, [UNIT, "id", "is_new", "object_table", "object_key"])
    );
    binder.statement("check the blocks", sql)
}
