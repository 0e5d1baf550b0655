//! The plan for erasing the system tenant's customers. It takes each for a member of staff, who leaves under a key of
//! their own; all else follows from that.
//!
//! No row has such a key in its tenant column, so the scope's rows are found from the person's own, and tenants are
//! compared as text.

use std::sync::Arc;

use itertools::Itertools;

use super::model::{Link, Rule, Table, key_text};
use super::tenancy::{Tenants, Way};
use super::{Plan, draft_as};
use crate::diagnostic::{Diagnostic, Misfit};
use crate::policy::Role;
use crate::sql::{self, Condition};

/// Whom a plan takes out.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Tenants,
    /// Those who have been anonymised, and one who has not yet.
    Persons(Option<Person>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Person {
    /// Stands for them wherever offboard notes a tenant.
    pub leaver: String,
    pub table: String,
    /// As it is typed: the value, or `(1,2)`. It must be of the key's type.
    pub key: String,
}

/// As `offboard.is_person`.
pub fn is_person(leaver: &str) -> bool {
    leaver
        .strip_prefix("person:")
        .is_some_and(|id| id.len() == 32 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
}

impl Person {
    /// For looking at someone whom no request names.
    pub fn unrequested(table: &str, key: &str) -> Person {
        Person {
            leaver: format!("person:{}", uuid::Uuid::new_v4().simple()),
            table: table.to_owned(),
            key: key.to_owned(),
        }
    }

    pub fn is_row(&self, table: &Table) -> String {
        match table.key.as_slice() {
            [key] => format!("{} = {}::{}", table.column(&key.name), sql::literal(&self.key), key.base_type),
            key => format!("{} = {}", key_text(key, table.columns()), sql::literal(&self.key)),
        }
    }
}

impl Plan {
    /// Fails where a customer's columns cannot be wiped.
    pub fn erasing(&self, person: Option<Person>) -> Result<Arc<Plan>, Misfit> {
        match self.reading(person) {
            (plan, errors) if errors.is_empty() => Ok(plan),
            (_, errors) => Err(Misfit(errors)),
        }
    }

    /// As `erasing`, with the errors, for work that wipes nothing.
    pub fn reading(&self, person: Option<Person>) -> (Arc<Plan>, Vec<Diagnostic>) {
        let (plan, errors) = draft_as(&self.policy, &self.catalog, Subject::Persons(person));
        (Arc::new(plan.expect("the same policy and catalog gave this plan")), errors)
    }

    /// The plan for whoever has left under that key.
    pub fn about(self: &Arc<Plan>, leaver: &str) -> Result<Arc<Plan>, Misfit> {
        if self.is_about(leaver) { Ok(self.clone()) } else { self.erasing(None) }
    }

    pub fn person(&self) -> Option<&Person> {
        if let Subject::Persons(person) = &self.subject { person.as_ref() } else { None }
    }

    pub fn is_erasure(&self) -> bool {
        self.subject != Subject::Tenants
    }

    pub fn is_about(&self, leaver: &str) -> bool {
        self.is_erasure() == is_person(leaver)
    }

    /// The type of `ob_tenant`.
    pub fn leaver_type(&self) -> &str {
        if self.is_erasure() { "text" } else { &self.tenant_key().base_type }
    }

    /// The ways to the scope's own accounts, if `table` can have any.
    pub(super) fn ways_to_persons(&self, table: &Table) -> Option<Vec<Way>> {
        let Subject::Persons(person) = &self.subject else { return None };
        let rule = table.rules.iter().find(|rule| rule.is_customer && rule.role() == Role::Staff)?;
        let anonymised = table.registered(
            "tombstones",
            "tenant_id AS ob_tenant",
            "tenant_id = ANY ($1) AND revived_at IS NULL AND changed_at IS NULL",
        );
        let earlier = Way {
            condition: Condition::Always,
            through: Some((format!("SELECT * FROM {anonymised} ob_t"), table.is_row("ob_s"))),
            tenant: "ob_s.ob_tenant".to_owned(),
        };
        let named = person.iter().filter(|person| table.names.contains(&person.table)).map(|person| Way {
            condition: sql::all![
                person.is_row(table),
                self.has_own(table, rule, Tenants::System),
                format!("{} IS NULL", table.tombstone(&table.key_as_stored(), "true")),
            ],
            through: None,
            tenant: format!("{}::text", sql::literal(&person.leaver)),
        });
        Some(named.chain([earlier]).collect())
    }

    /// The ways to the objects that the scope's persons own, that name them in a column that `claimed` reads, or that
    /// one of their followers points at from a table that it reads; with `guesses`, or may read through a function.
    /// They can overlap.
    pub fn ways_to_possessions(&self, table: &Table, rule: &Rule, guesses: bool) -> Vec<Way> {
        let is_asked = |link: &&Link| {
            let mut reads = rule.spec.claimed.iter().map(|text| self.reads(table, text));
            reads.any(|reads| guesses && reads.is_opaque || reads.tables.contains(self.tables[link.child].name()))
        };
        let names_a_claimant = |link: &&Link| {
            let is_read = |text| self.reads(table, text).own.iter().any(|name| link.has_column(name));
            let is_to_a_person = self.tables[link.parent].rules.iter().any(|rule| rule.is_customer);
            is_to_a_person && !link.is_list() && rule.spec.claimed.iter().any(is_read)
        };
        let claimants = self.links_of(&table.outgoing).filter(names_a_claimant).map(|link| link.id);
        let owners = rule.owners.iter().copied().chain(claimants).unique();
        let mut ways: Vec<Way> = owners.flat_map(|owner| self.ways(table, &[owner], Tenants::Scope, &[])).collect();
        for link in self.links_of(&table.incoming).filter(is_asked) {
            let followers = &self.tables[link.child];
            for follower in followers.rules.iter().filter(|follower| follower.role() == Role::Follows) {
                let theirs = follower
                    .parents
                    .iter()
                    .filter(|id| **id != link.id)
                    .flat_map(|id| self.ways(followers, &[*id], Tenants::Scope, &[table.id]));
                ways.extend(theirs.map(|way| self.way_from(link, &follower.condition, &way)));
            }
        }
        ways
    }
}
