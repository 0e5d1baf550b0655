//! Wipes tombstones after the split: the signatures that no visible or blocked row needs, and a changed row afresh.

use itertools::Itertools;

use super::Plan;
use super::files::{self, FileSource};
use super::model::{Rule, Table};
use super::tombstones::is_unchanged;
use super::wipe::{self, Wipe};
use crate::catalog::Column;
use crate::sql::{self, Condition};

/// The statements for some of one table's tombstones.
pub struct Unsigning {
    /// Collect the files that the wiped columns name, such as the scan of a signature.
    pub files: Vec<String>,
    pub wipe: String,
}

/// For the columns that every rule of a table blanks.
pub struct LateWrites {
    /// Selects the ids of the unchanged tombstones, of the tenants in `$1`, in which one has been written to.
    pub find: String,
    /// For the ids in `$1`.
    pub wiping: Unsigning,
    /// For the tenants in `$1`, where none has been taken.
    pub take_fingerprints: String,
}

impl Plan {
    pub fn late_writes(&self, table: &Table) -> LateWrites {
        let rules: Vec<&Rule> = table.rules.iter().filter(|rule| rule.role().becomes_tombstone()).collect();
        let is_blank = |wipe: &&Wipe| {
            let is_its = |rule: &&Rule| {
                rule.wipes.iter().any(|other| (&other.column, &other.value) == (&wipe.column, &wipe.value))
            };
            rules.iter().all(is_its) && rules.iter().all(|rule| wipe::given_value(self, rule, &wipe.column).is_none())
        };
        let blanks: Vec<&Wipe> = rules[0].wipes.iter().filter(is_blank).collect();
        // A migration may be moving a signature to a new column. Its copy counts as a write once the signature has gone.
        let is_copy = |column: &str| {
            let (value, signature) = (table.column(column), rules.iter().flat_map(|rule| &rule.signature));
            let is_within = |signed: &Wipe| {
                format!(
                    "length({value}) > 1 AND strpos({}::text COLLATE \"C\", {value}::text COLLATE \"C\") > 0",
                    table.column(&signed.column)
                )
            };
            let is_text = table.relation.column(column).is_some_and(Column::is_text);
            sql::any_of(signature.filter(|_| is_text).map(is_within))
        };
        let written = |wipe: &&Wipe| {
            format!("CASE WHEN ({}) IS NOT TRUE THEN {} END", is_copy(&wipe.column), table.column(&wipe.column))
        };
        let values = blanks.iter().map(written).join(", ");
        let fingerprint = format!("hashtextextended(ROW({values})::text COLLATE \"C\", 0)");
        let listed = |condition: &str| {
            let columns = "id AS ob_id, tenant_id AS ob_tenant, marks AS ob_marks, fingerprint AS ob_fingerprint";
            table.registered(
                "tombstones",
                columns,
                format!("{condition} AND revived_at IS NULL AND changed_at IS NULL"),
            )
        };
        let rows =
            |condition: &str| format!("{} JOIN {} ob_t ON {}", table.scan(), listed(condition), table.is_row("ob_t"));
        let blank = |Wipe { column, value }: &&Wipe| {
            let (name, kept) = (sql::literal(column), table.column(column));
            let stays = sql::any![format!("ob_rows.ob_marks ? {name}"), is_copy(column)];
            format!("{} = CASE WHEN {stays} THEN {kept} ELSE {value} END", sql::ident(column))
        };
        let (chosen, assignments) = (listed("id = ANY ($1)"), blanks.iter().map(blank).join(", "));
        let sources = rules.iter().flat_map(|rule| files::sources(table, rule));
        // With no such column yet, the fingerprint is still taken, so that a new one differs from it.
        LateWrites {
            find: format!(
                "SELECT ob_t.ob_id FROM {} WHERE ob_t.ob_fingerprint <> {fingerprint} AND {}",
                rows("tenant_id = ANY ($1)"),
                !blanks.is_empty(),
            ),
            wiping: Unsigning {
                files: sources.map(|source| source.collect(&chosen, Condition::Always)).unique().collect(),
                wipe: wipe_and_mark(
                    table,
                    &chosen,
                    &assignments,
                    is_unchanged(table, "ob_rows.ob_marks"),
                    "fingerprint = NULL",
                    "NULL::text[]",
                ),
            },
            take_fingerprints: format!(
                "UPDATE offboard.tombstones ob_e SET fingerprint = {fingerprint} FROM {} WHERE ob_e.id = ob_t.ob_id",
                rows("tenant_id = ANY ($1) AND fingerprint IS NULL")
            ),
        }
    }

    /// For the changed tombstones whose ids are in `$1`, one for each rule. A row that matches no rule any more takes the last.
    pub fn wiping_again(&self, table: &Table) -> Vec<Unsigning> {
        let columns = format!("id AS ob_id, tenant_id AS ob_tenant, {} AS ob_is_signed", table.has_signature());
        let chosen = table.registered("tombstones", &columns, "id = ANY ($1) AND changed_at IS NOT NULL");
        let rules: Vec<&Rule> = table.rules.iter().filter(|rule| rule.role().becomes_tombstone()).collect();
        let wiping = |(at, rule): (usize, &&Rule)| {
            let condition = if at + 1 == rules.len() { &Condition::Always } else { &rule.condition };
            // A signature that records still need stays.
            let signature = rule.signature.iter().map(|Wipe { column, value }| {
                (column, format!("CASE WHEN ob_rows.ob_is_signed THEN {} ELSE {value} END", table.column(column)))
            });
            let mut assignments = (rule.wipes.iter().map(|wipe| (&wipe.column, wipe.value.clone())))
                .chain(signature)
                .map(|(column, value)| format!("{} = {value}", sql::ident(column)))
                .join(", ");
            if assignments.is_empty() {
                let key = &table.key[0].name;
                assignments = format!("{} = {}", sql::ident(key), table.column(key));
            }
            Unsigning {
                files: files::sources(table, rule).map(|source| source.collect(&chosen, condition)).collect(),
                wipe: wipe_and_mark(
                    table,
                    &chosen,
                    &assignments,
                    condition,
                    "changed_at = NULL, fingerprint = NULL, anonymised_at = now()",
                    "NULL::text[]",
                ),
            }
        };
        rules.iter().enumerate().map(wiping).collect()
    }

    /// For the tenants in `$1`.
    pub fn unsigning(&self, table: &Table) -> Option<Unsigning> {
        let wipes: Vec<&Wipe> =
            table.rules.iter().flat_map(|rule| &rule.signature).unique_by(|wipe| &wipe.column).collect();
        if wipes.is_empty() {
            return None;
        }
        let pending = table.registered(
            "tombstones",
            "id AS ob_id, tenant_id AS ob_tenant, marks AS ob_marks, signature AS ob_signature",
            format!("tenant_id = ANY ($1) AND revived_at IS NULL AND {}", table.has_signature()),
        );
        let is_due =
            |alias: &str| sql::all![is_unchanged(table, &format!("{alias}.ob_marks")), self.signs_nothing(table)];
        let is_wiped =
            |source: &FileSource| wipes.iter().any(|wipe| self.reads(table, source.text).may_read(&wipe.column));
        let sources = table.file_sources().filter(is_wiped);
        let assignments = wipes.iter().map(|wipe| assignment(table, wipe)).join(", ");
        let wiped = format!("signature || {}", sql::literals(table.always_signed()));
        let wipe = wipe_and_mark(table, &pending, &assignments, is_due("ob_rows"), "signature = '{}'", &wiped);
        Some(Unsigning {
            files: sources.map(|source| source.collect(&pending, is_due("ob_w"))).unique().collect(),
            wipe,
        })
    }

    fn signs_nothing(&self, table: &Table) -> Condition {
        let visible = self.links_of(&table.incoming).filter_map(|link| {
            let signs = self.tables[link.child].under(|rule| rule.signers.contains(&link.id));
            (!signs.is_never()).then(|| format!("NOT {}", self.is_pointed_at(link, &signs)))
        });
        sql::all![visible.collect_vec(), sql::not(self.is_needed(table, table.columns(), true))]
    }
}

impl Table {
    /// True in `offboard.tombstones` until its signature is wiped. A column that the policy listed later is in no note,
    /// but is not marked either.
    pub fn has_signature(&self) -> String {
        format!("(signature <> '{{}}' OR NOT marks ?& {})", sql::literals(self.always_signed()))
    }

    /// The columns of a signature that end as the same blank, whichever rule has made the tombstone.
    fn always_signed(&self) -> impl Iterator<Item = &String> {
        let rules = self.rules.iter().filter(|rule| rule.role().becomes_tombstone());
        let listed = rules.clone().flat_map(|rule| &rule.signature);
        let ends_blank = move |signed: &&Wipe| {
            let is_same = |wipe: &Wipe| (&wipe.column, &wipe.value) == (&signed.column, &signed.value);
            rules.clone().all(|rule| rule.signature.iter().chain(&rule.wipes).any(is_same))
        };
        listed.filter(ends_blank).map(|wipe| &wipe.column).unique()
    }
}

/// Updates those of the `tombstones` that meet `condition`, sets `noted` in their entries, and takes their marks afresh,
/// with the columns in the SQL list `also_marked`.
fn wipe_and_mark(
    table: &Table,
    tombstones: &str,
    assignments: &str,
    condition: impl Into<Condition>,
    noted: &str,
    also_marked: &str,
) -> String {
    format!(
        "WITH ob_rows AS (SELECT *, row_number() OVER () AS ob_n FROM {tombstones} ob_t),\n\
         ob_wiped AS (UPDATE {} SET {assignments} FROM ob_rows WHERE {} RETURNING ob_rows.ob_id, to_jsonb({}.*) AS ob_now)\n\
         UPDATE offboard.tombstones SET {noted}, \
         marks = (SELECT coalesce(jsonb_object_agg(name, ob_now -> name), '{{}}') FROM unnest(ARRAY(SELECT jsonb_object_keys(marks)) || {also_marked}) name WHERE ob_now -> name IS NOT NULL)\n\
         FROM ob_wiped WHERE id = ob_id",
        table.scan(),
        sql::all![table.is_row("ob_rows"), condition],
        table.alias(),
    )
}

fn assignment(table: &Table, wipe: &Wipe) -> String {
    // After a rename the noted name is no column's, and today's policy says which are signatures.
    let is_signature = format!(
        "{} = ANY (ob_rows.ob_signature) OR NOT ob_rows.ob_signature <@ {}",
        sql::literal(&wipe.column),
        sql::literals(table.relation.columns.iter().map(|column| &column.name)),
    );
    let column = &wipe.column;
    let is_always = table.always_signed().contains(column);
    format!(
        "{} = CASE WHEN {is_always} OR {is_signature} THEN {} ELSE {} END",
        sql::ident(column),
        wipe.value,
        table.column(column)
    )
}
